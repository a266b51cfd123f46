"""Picks the subcommand, and turns the user's mistakes into one-line messages."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from . import benchmark, check_data, demo, detect, export, fit_anchors, fit_proxies, publish, test, train

COMMANDS = {
    'detect': detect,
    'train': train,
    'test': test,
    'check-data': check_data,
    'benchmark': benchmark,
    'export': export,
    'demo': demo,
    'fit-anchors': fit_anchors,
    'fit-proxies': fit_proxies,
    'publish': publish,
}
FAILED, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status."""
    parser = argparse.ArgumentParser(
        prog='aerial', description='Find vehicles and other tiny objects in aerial images.'
    )
    subparsers = parser.add_subparsers(dest='command', required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(subparsers.add_parser(name, help=module.__doc__, description=module.__doc__))
    args = parser.parse_args(argv)
    try:
        try:
            plugin = _import_plugin(args)
        except ImportError as error:
            return _fail(error)
        try:
            return COMMANDS[args.command].run(args) or 0
        except (plugin.InputError, OSError) as error:
            return _fail(error)
    except KeyboardInterrupt as interrupt:
        print(f'aerial: interrupted. {interrupt}'.strip(), file=sys.stderr)
        return INTERRUPTED


def run_process() -> NoReturn:
    """Run the command line as the whole process."""
    status = main()
    if sys.argv[1] != 'detect':
        sys.exit(status)
    # Its files are closed, and unloading torch would take a tenth of a short run.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _import_plugin(args: argparse.Namespace) -> ModuleType:
    """Import only as much as the command needs: for detection with an ONNX file, not even torch."""
    is_first = 'aerial_plugin' not in sys.modules
    os.environ['AERIAL_PLUGIN_LAZY'] = '1'
    try:
        plugin = import_module('aerial_plugin')
    finally:
        del os.environ['AERIAL_PLUGIN_LAZY']  # a loader process would inherit it
    if args.command != 'detect':
        plugin.register_all_modules()
    elif not plugin.fileio.onnx_file.is_onnx(args.model or ''):
        # mmdet imports scikit-learn if it can, which takes half a second, for parts that detection never runs.
        with plugin.utils.dependencies.hide_module('sklearn') if is_first else nullcontext():
            plugin.utils.dependencies.import_components('models')
    if is_first:
        gc.freeze()  # else each collection, and the one at exit, would scan the imported objects
    return plugin


def _fail(error: Exception) -> int:
    print(f'aerial: {error}', file=sys.stderr)
    return FAILED
