"""PyTorch implementations of the functions in ``mmcv._ext``, which :mod:`aerial_mmcv_fallback` dispatches to.

mmcv's Python wrappers dictate the function names and the keyword names. Most functions write into an output
argument that the wrapper has allocated and zeroed. Half-precision input is computed in float32.
"""

from collections.abc import Callable

from . import focal_loss, iou, nms, roi_align
from .errors import build_unimplemented_error

_OPERATORS: dict[str, Callable[..., object]] = {
    operator.__name__: operator
    for operator in (
        focal_loss.sigmoid_focal_loss_backward,
        focal_loss.sigmoid_focal_loss_forward,
        iou.box_iou_rotated,
        iou.diff_iou_rotated_sort_vertices_forward,
        nms.nms,
        nms.nms_rotated,
        nms.softnms,
        roi_align.roi_align_backward,
        roi_align.roi_align_forward,
        roi_align.roi_align_rotated_backward,
        roi_align.roi_align_rotated_forward,
    )
}


def get_operator(name: str) -> Callable[..., object]:
    """Look up the implementation of a function of ``mmcv._ext``.

    Args:
        name: The function's name in ``mmcv._ext``.

    Returns:
        A function with the signature of the compiled one.

    Raises:
        NotImplementedError: If there is no implementation.
    """
    if name not in _OPERATORS:
        raise build_unimplemented_error(name)
    return _OPERATORS[name]
