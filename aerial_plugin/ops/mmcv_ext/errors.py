"""The error for an operator that only a compiled mmcv provides."""


def build_unimplemented_error(operator: str) -> NotImplementedError:
    """Build the error for a call of an operator without a PyTorch implementation.

    Args:
        operator: The function's name in ``mmcv._ext``, and the unsupported argument if there is one.

    Returns:
        An error that names ``operator`` and the command that compiles mmcv.
    """
    return NotImplementedError(
        f'mmcv operator {operator} requires a compiled mmcv: the installed mmcv has no compiled operators, and '
        'aerial_plugin has no PyTorch implementation of this one. To compile mmcv, install a C++ compiler (and nvcc '
        'for CUDA) and run `pip install "torch==2.11.*" torchvision setuptools`, then `pip install '
        '--no-build-isolation --no-cache-dir --no-deps --force-reinstall onedl-mmcv`.'
    )
