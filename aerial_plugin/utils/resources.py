"""The models and configs that are bundled with the package."""

from __future__ import annotations

from pathlib import Path

from .errors import InputError

# The prefix of a bundled model's name in ``load_from``.
MODEL_SCHEME = 'aerial://'
WEIGHTS_DIRECTORY = Path(__file__).parents[1] / 'weights'
# Inside an installed package, and next to it in a checkout.
_CONFIG_DIRECTORIES = Path(__file__).parents[1] / 'configs', Path(__file__).parents[2] / 'configs'


def list_bundled_models() -> list[str]:
    """Return the sorted names of the bundled models."""
    return sorted(path.stem for path in WEIGHTS_DIRECTORY.glob('*.pth'))


def find_model(model: str | Path) -> Path:
    """Return the file of a model, given as a path, a bundled model's name or ``aerial://NAME``.

    Raises:
        InputError: If there is no such file.
    """
    name = model.removeprefix(MODEL_SCHEME) if isinstance(model, str) else None
    path = WEIGHTS_DIRECTORY / f'{name}.pth' if name in list_bundled_models() else Path(model).expanduser()
    if not path.is_file():
        raise InputError(f'{model}: no such file, and not a bundled model ({", ".join(list_bundled_models())})')
    return path


def config_path(name: str | Path) -> str:
    """Return the absolute path of a bundled config such as ``'tiny_yolo/tiny-yolo_dota.py'``, for use as ``_base_``.

    Raises:
        InputError: If there is no such config.
    """
    directory = next(filter(Path.is_dir, _CONFIG_DIRECTORIES))
    if not (directory / name).is_file():
        raise InputError(f'{name}: no such config file in {directory}')
    return str(directory.absolute() / name)
