"""The runner, and its loops, hooks, optimizer and scheduler."""

from .aerial_runner import AerialRunner
from .hooks.checks import BroadcastBuffersHook, ClassCheckHook, FiniteCheckHook, SaveSettingsHook, SplitCheckHook
from .hooks.compatibility import PartsCheckHook
from .hooks.visualization import ShowResultsHook
from .loops import AerialTrainLoop, TimedTrainLoop
from .optimizers.muon import ConvMuon
from .optimizers.precision import Bf16OptimWrapper
from .schedulers import WarmupDecayLR

__all__ = [
    'AerialRunner',
    'AerialTrainLoop',
    'Bf16OptimWrapper',
    'BroadcastBuffersHook',
    'ClassCheckHook',
    'ConvMuon',
    'FiniteCheckHook',
    'PartsCheckHook',
    'SaveSettingsHook',
    'ShowResultsHook',
    'SplitCheckHook',
    'TimedTrainLoop',
    'WarmupDecayLR',
]
