"""Exact, differentiable overlap of rotated boxes, for NumPy arrays and tensors. See :mod:`.boxes` for units.

Half-precision input is computed, and returned, in float32.
"""

from __future__ import annotations

from ..utils.arrays import Array, convert_dtype, get_array_module, make_contiguous, take_rows
from .boxes import CHUNK, rboxes_to_xyxy
from .pairs import find_overlapping_pairs
from .shapes import check_shape, check_trailing_shape

# Replaces a divisor of zero. Its square, which gradients divide by, still fits in float32.
_EPSILON = 1e-15


def promote_to_float32(values: Array) -> Array:
    """Return ``values`` in float32, or in float64 if they already are."""
    xp = get_array_module(values)
    return values if values.dtype == xp.float64 else convert_dtype(values, xp.float32)


def aligned_rotated_iou(a: Array, b: Array, mode: str = 'iou') -> Array:
    """Compute the overlap of each rbox of ``a`` with the corresponding one of ``b``.

    Args:
        a: ``(..., 5)``.
        b: ``(..., 5)``. The shapes broadcast.
        mode: ``'iou'``, or ``'iof'`` for the fraction of ``a`` that ``b`` covers.

    Returns:
        ``(...)`` overlaps in [0, 1]. A box with no area overlaps nothing.

    Raises:
        ValueError: If ``mode`` is unknown, or a box does not have 5 values.
    """
    check_trailing_shape('a', a, 5)
    check_trailing_shape('b', b, 5)
    if mode not in ('iou', 'iof'):
        raise ValueError(f"mode must be 'iou' or 'iof', got {mode!r}")
    xp = get_array_module(a)
    shape = xp.broadcast_shapes(a.shape, b.shape)
    # With the pairs along the last axis, every operation below runs on contiguous rows.
    a, b = (make_contiguous(xp.moveaxis(xp.broadcast_to(promote_to_float32(x), shape), -1, 0)) for x in (a, b))
    area_a, area_b = a[2] * a[3], b[2] * b[3]
    intersection = xp.minimum(_compute_intersection(a, b), xp.minimum(area_a, area_b)).clip(min=0)
    divisor = area_a if mode == 'iof' else area_a + area_b - intersection
    return (intersection / divisor.clip(min=_EPSILON)).clip(max=1)


def compute_quad_intersection(rboxes: Array, quads: Array) -> Array:
    """Return the area that each of ``(N, 5)`` rboxes shares with its ``(N, 4, 2)`` quad, which need not be convex."""
    xp, (cx, cy, w, h, angle) = get_array_module(rboxes), rboxes.T
    dx, dy = make_contiguous(quads[:, [0, 1, 2, 3, 0]].swapaxes(0, 2)) - xp.stack([cx, cy])[:, None]
    cos, sin = xp.cos(angle), xp.sin(angle)
    return abs(_compute_clipped_area(dx * cos + dy * sin, dy * cos - dx * sin, w / 2, h / 2))


def _compute_intersection(a: Array, b: Array) -> Array:
    """Return the intersection area of ``(5, ...)`` rboxes, computed in the frame where ``a`` is axis-aligned."""
    xp, (ax, ay, aw, ah, a_angle), (bx, by, bw, bh, b_angle) = get_array_module(a), a, b
    cos, sin, dx, dy = xp.cos(a_angle), xp.sin(a_angle), bx - ax, by - ay
    relative_angle = b_angle - a_angle
    relative_cos, relative_sin = xp.cos(relative_angle), xp.sin(relative_angle)
    # b's corners, the first one again at the end.
    half_w, half_h = bw / 2, bh / 2
    left, top = -half_w, -half_h
    along, across = xp.stack([left, half_w, half_w, left, left]), xp.stack([top, top, half_h, half_h, top])
    x = (dx * cos + dy * sin) + along * relative_cos - across * relative_sin
    y = (dy * cos - dx * sin) + along * relative_sin + across * relative_cos
    return _compute_clipped_area(x, y, aw / 2, ah / 2)


def _compute_clipped_area(x: Array, y: Array, half_w: Array, half_h: Array) -> Array:
    """Return the signed area of a closed outline, its corners along axis 0, inside an axis-aligned box at the origin.

    Clamping the outline into the box leaves a closed curve around exactly the intersection. Green's theorem gives
    its area edge by edge, as the integral of clamp(x) d clamp(y). No corner is sorted, and touching edges are no
    special case.
    """
    # Clip each edge to the box's height.
    clamped_y = y.clip(-half_h, half_h)
    excess_y = clamped_y - y
    x_start, x_end = x[:-1], x[1:]
    slope = (x_end - x_start) / _replace_zeros(y[1:] - y[:-1])
    x_start, x_end = x_start + excess_y[:-1] * slope, x_end + excess_y[1:] * slope

    # The mean of clamp(x) along the clipped edge.
    clamped_start, clamped_end = x_start.clip(-half_w, half_w), x_end.clip(-half_w, half_w)
    inside_fraction = (clamped_end - clamped_start) / _replace_zeros(x_end - x_start)
    clamped_sum = clamped_start + clamped_end
    twice_mean = clamped_sum + inside_fraction * (x_start + x_end - clamped_sum)
    return (twice_mean * (clamped_y[1:] - clamped_y[:-1])).sum(0) / 2


def _replace_zeros(divisor: Array) -> Array:
    # Where a divisor vanishes, so does the term that it scales.
    return get_array_module(divisor).where(abs(divisor) < _EPSILON, 1.0, divisor)


def compute_indexed_iou(a: Array, b: Array, i: Array, j: Array, mode: str = 'iou') -> Array:
    """Return ``aligned_rotated_iou(a[i], b[j], mode)``, in bounded working memory."""
    chunks = (slice(start, start + CHUNK) for start in range(0, max(len(i), 1), CHUNK))
    overlaps = [aligned_rotated_iou(take_rows(a, i[chunk]), take_rows(b, j[chunk]), mode) for chunk in chunks]
    return get_array_module(a).concatenate(overlaps)


def sparse_rotated_iou(
    a: Array, b: Array, groups_a: Array | None = None, groups_b: Array | None = None, mode: str = 'iou'
) -> tuple[Array, Array, Array]:
    """Compute the overlaps of only those pairs of rboxes whose enclosing boxes overlap.

    Args:
        a: ``(N, 5)``.
        b: ``(M, 5)``.
        groups_a: ``(N,)`` integer ids. With ``groups_b``, only boxes of one group pair up.
        groups_b: ``(M,)``.
        mode: As for :func:`aligned_rotated_iou`.

    Returns:
        The indices into ``a``, those into ``b``, and the overlaps, in no set order.

    Raises:
        ValueError: If the shapes do not match, or only one of the groups is given.
    """
    for name, rboxes, groups in (('a', a, groups_a), ('b', b, groups_b)):
        check_shape(name, rboxes, (len(rboxes), 5))
        if groups is not None:
            check_shape(f'groups_{name}', groups, (len(rboxes),))
    if (groups_a is None) != (groups_b is None):
        raise ValueError('groups_a and groups_b must be given together')
    a, b = promote_to_float32(a), promote_to_float32(b)
    i, j = find_overlapping_pairs(compute_finite_xyxy(a), compute_finite_xyxy(b), groups_a, groups_b)
    return i, j, compute_indexed_iou(a, b, i, j, mode)


def rotated_iou(a: Array, b: Array, mode: str = 'iou') -> Array:
    """Return the ``(N, M)`` overlaps of ``(N, 5)`` and ``(M, 5)`` rboxes, as ``mmcv.ops.box_iou_rotated``."""
    i, j, overlaps = sparse_rotated_iou(a, b, mode=mode)
    matrix = get_array_module(a).zeros((len(a), len(b)), dtype=overlaps.dtype, device=overlaps.device)
    matrix[i, j] = overlaps
    return matrix


def compute_shape_iou(a: Array, b: Array) -> Array:
    """Return the ``(N, M)`` IoU of concentric, parallel boxes with ``(N, 2)`` and ``(M, 2)`` sides."""
    intersection = get_array_module(a).minimum(a[:, None], b).prod(-1)
    return intersection / (a.prod(-1)[:, None] + b.prod(-1) - intersection)


def compute_finite_xyxy(rboxes: Array) -> Array:
    """Return finite enclosing boxes for the pair search. An rbox that is not finite overlaps nothing."""
    return get_array_module(rboxes).nan_to_num(rboxes_to_xyxy(rboxes), nan=0, posinf=0, neginf=0)
