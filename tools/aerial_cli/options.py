"""Arguments that several commands share."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any


class _ConfigOptions(argparse.Action):
    """mmengine's ``DictAction``, imported only when the flag is used."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: Any, *_: Any) -> None:
        for value in values:
            key, equals, text = value.partition('=')
            if not equals:
                parser.error(f'--cfg-options takes KEY=VALUE, got {value!r}')
            if key.endswith('data_root'):  # DictAction would split a path at its commas and brackets
                setattr(namespace, self.dest, {**(getattr(namespace, self.dest) or {}), key: text})
            else:
                from mmengine import DictAction

                DictAction(self.option_strings, self.dest)(parser, namespace, [value])


def build_positive_type(number_type: Callable[[str], float]) -> Callable[[str], float]:
    """Return an argument type for ``int`` or ``float`` values above 0."""

    def parse_number(text: str) -> float:
        if not 0 < number_type(text) < math.inf:
            raise argparse.ArgumentTypeError(f'must be above 0, got {text}')
        return number_type(text)

    parse_number.__name__ = 'number'  # argparse quotes it for a value that does not parse
    return parse_number


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Add ``--model`` and ``--config``."""
    parser.add_argument(
        '--model', metavar='NAME|FILE', help='vehicles (default), hit-uav, hit-uav-small, hit-uav-large or a file'
    )
    parser.add_argument('--config', type=Path, help='for a checkpoint without stored settings; it is run as code')


def add_runtime_argument(parser: argparse.ArgumentParser) -> None:
    """Add ``--runtime``."""
    parser.add_argument(
        '--runtime', choices=['openvino', 'onnxruntime'], help='for an .onnx file (default: the faster one installed)'
    )


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the config file and ``--cfg-options``."""
    parser.add_argument('config', type=Path, help='the config file')
    add_config_options(parser)


def add_config_options(parser: argparse.ArgumentParser) -> None:
    """Add ``--cfg-options``."""
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action=_ConfigOptions,
        metavar='KEY=VALUE',
        help='override settings, such as data_root=PATH or train_cfg.max_iters=5000',
    )


def add_runner_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that OpenMMLab's train and test scripts both have."""
    add_config_arguments(parser)
    parser.add_argument('--work-dir', type=Path, help='for logs and checkpoints (default: work_dirs/CONFIG)')
    parser.add_argument('--amp', action='store_true', help='mixed precision: float16 on a GPU, bfloat16 on a CPU')
    parser.add_argument(
        '--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none', help='how the processes were started'
    )
    parser.add_argument('--show-dir', type=Path, help='draw ground truth and predictions into this directory')
    # torch.distributed.launch passes this, and sets LOCAL_RANK as well.
    parser.add_argument('--local-rank', '--local_rank', type=int, help=argparse.SUPPRESS)
