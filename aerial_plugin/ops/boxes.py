"""Rotated boxes and their conversions, for NumPy arrays and tensors alike.

An *rbox* is ``(cx, cy, w, h, angle)``. Pixel ``(0, 0)`` covers ``[0, 1) x [0, 1)``; ``angle`` is in
radians and rotates the ``w`` side from the x axis toward the y axis, which is clockwise on screen::

    0 ----------> x
    |  `-.   ) angle
    |     `-.
    v y      w

A *quad* is four corners in order around the outline, shape ``(..., 4, 2)``. Each function raises ``ValueError``
for an argument of another shape than it states.
"""

from __future__ import annotations

import math

from ..utils.arrays import Array, get_array_module, unstack_columns
from .shapes import check_shape, check_trailing_shape

# The lowest angle of each of mmrotate's conventions.
ANGLE_STARTS = {'oc': -math.pi / 2, 'le90': -math.pi / 2, 'le135': -math.pi / 4}
# Boxes or pairs at a time, so that the temporaries stay in the cache.
CHUNK = 1 << 14


def check_angle_version(version: str) -> str:
    """Return ``version``, or raise ``ValueError`` if it names no angle convention."""
    if version not in ANGLE_STARTS:
        raise ValueError(f'angle_version must be one of {sorted(ANGLE_STARTS)}, got {version!r}')
    return version


def regularize_rboxes(rboxes: Array, version: str = 'le90') -> Array:
    """Express rboxes in an angle convention, without moving their outlines.

    Args:
        rboxes: ``(..., 5)``.
        version: ``'le90'`` is [-90°, 90°) and ``'le135'`` [-45°, 135°), with ``w`` the long side. ``'oc'`` is
            [-90°, 0°).

    Returns:
        ``(..., 5)`` rboxes.

    Raises:
        ValueError: If ``version`` is unknown.
    """
    check_trailing_shape('rboxes', rboxes, 5)
    xp, start = get_array_module(rboxes), ANGLE_STARTS[check_angle_version(version)]
    cx, cy, w, h, angle = unstack_columns(rboxes)
    if version == 'oc':
        offset = _wrap_angle(angle - start, math.pi)
        swap = offset >= math.pi / 2
        offset = xp.where(swap, offset - math.pi / 2, offset)
    else:
        swap = h > w
        offset = _wrap_angle(xp.where(swap, angle + math.pi / 2, angle) - start, math.pi)
    return xp.stack([cx, cy, xp.where(swap, h, w), xp.where(swap, w, h), offset + start], -1)


def _wrap_angle(angle: Array, period: float) -> Array:
    # Rounding takes the remainder of a tiny negative angle to the period itself, so wrap twice.
    return angle % period % period


def rboxes_to_quads(rboxes: Array) -> Array:
    """Convert ``(..., 5)`` rboxes to ``(..., 4, 2)`` corners, clockwise on screen."""
    check_trailing_shape('rboxes', rboxes, 5)
    xp = get_array_module(rboxes)
    cos, sin = xp.cos(rboxes[..., 4]), xp.sin(rboxes[..., 4])
    along = xp.stack([cos, sin], -1) * rboxes[..., 2:3] / 2
    across = xp.stack([-sin, cos], -1) * rboxes[..., 3:4] / 2
    front, back = rboxes[..., :2] + along, rboxes[..., :2] - along
    return xp.stack([back - across, front - across, front + across, back + across], -2)


def quads_to_rboxes(quads: Array) -> Array:
    """Return the ``(N, 5)`` ``le90`` minimum-area rectangles of ``(N, 4, 2)`` quads, in any corner order."""
    check_shape('quads', quads, (len(quads), 4, 2))
    xp = get_array_module(quads)
    if len(quads) > CHUNK:
        return xp.concatenate([quads_to_rboxes(quads[start : start + CHUNK]) for start in range(0, len(quads), CHUNK)])
    origin = quads.mean(1)
    corners = quads - origin[:, None]
    # That rectangle lies along an edge of the hull, which is one of the six lines between corners.
    lines = corners[:, [1, 2, 3, 0, 2, 3]] - corners[:, [0, 1, 2, 3, 0, 1]]
    angles = xp.atan2(lines[..., 1], lines[..., 0])
    cos, sin = xp.cos(angles), xp.sin(angles)
    axes = xp.stack([cos, sin, -sin, cos], -1).reshape(len(quads), 6, 2, 2)  # (N, line, axis, xy)
    projected = (axes[:, :, :, None] * corners[:, None, None]).sum(-1)
    low, high = xp.amin(projected, -1), xp.amax(projected, -1)
    best = xp.arange(len(quads), device=quads.device), (high - low).prod(-1).argmin(1)
    centers = origin + ((low + high)[best][..., None] / 2 * axes[best]).sum(1)
    return regularize_rboxes(xp.concatenate([centers, (high - low)[best], angles[best][:, None]], -1))


def rboxes_to_xyxy(rboxes: Array) -> Array:
    """Return the axis-aligned ``(..., 4)`` boxes that enclose ``(..., 5)`` rboxes."""
    check_trailing_shape('rboxes', rboxes, 5)
    cx, cy, w, h, angle = unstack_columns(rboxes)
    half_w, half_h = _compute_enclosing_sides(w / 2, h / 2, angle)
    return get_array_module(rboxes).stack([cx - half_w, cy - half_h, cx + half_w, cy + half_h], -1)


def enclose_rboxes(rboxes: Array, angles: Array) -> Array:
    """Return the smallest rboxes at ``(...)`` radians that enclose ``(..., 5)`` rboxes. ``angles`` broadcast."""
    check_trailing_shape('rboxes', rboxes, 5)
    xp, (cx, cy, w, h, angle) = get_array_module(rboxes), unstack_columns(rboxes)
    return xp.stack([cx, cy, *_compute_enclosing_sides(w, h, angle - angles), xp.broadcast_to(angles, angle.shape)], -1)


def _compute_enclosing_sides(w: Array, h: Array, angle: Array) -> tuple[Array, Array]:
    xp = get_array_module(angle)
    cos, sin = abs(xp.cos(angle)), abs(xp.sin(angle))
    return w * cos + h * sin, w * sin + h * cos


def as_rboxes(boxes: Array) -> Array:
    """Convert boxes of any type to rboxes.

    Args:
        boxes: ``(N, 4)`` xyxy boxes, ``(N, 5)`` rboxes or ``(N, 8)`` quads.

    Returns:
        ``(N, 5)`` rboxes.

    Raises:
        ValueError: For any other number of columns.
    """
    if boxes.shape[-1] == 5:
        return boxes
    if boxes.shape[-1] == 8:
        return quads_to_rboxes(boxes.reshape(-1, 4, 2))
    if boxes.shape[-1] == 4:
        xp, low, high = get_array_module(boxes), boxes[..., :2], boxes[..., 2:]
        return xp.concatenate([(low + high) / 2, high - low, xp.zeros_like(low[..., :1])], -1)
    raise ValueError(f'boxes must have 4, 5 or 8 columns, got shape {tuple(boxes.shape)}')


def warp_rboxes(rboxes: Array, matrix: Array) -> Array:
    """Apply an affine transform to rboxes.

    It is exact for rotations, flips and uniform scales. A non-uniform scale makes a parallelogram: the result keeps
    its center, its area and the long axis, so the inverse matrix undoes it while that axis stays the longer.

    Args:
        rboxes: ``(N, 5)``.
        matrix: ``(2, 3)`` or ``(N, 2, 3)``, from source to target pixels.

    Returns:
        ``(N, 5)`` rboxes whose ``w`` is that axis, at any angle.
    """
    check_trailing_shape('matrix', matrix, 2, 3)
    xp, rboxes = get_array_module(rboxes), regularize_rboxes(rboxes)
    linear, shift = matrix[..., :2], matrix[..., 2]
    centers = (linear * rboxes[:, None, :2]).sum(-1) + shift
    axis = (linear * xp.stack([xp.cos(rboxes[:, 4]), xp.sin(rboxes[:, 4])], -1)[:, None]).sum(-1)
    stretch = xp.linalg.vector_norm(axis, axis=-1)
    area_gain = abs(linear[..., 0, 0] * linear[..., 1, 1] - linear[..., 0, 1] * linear[..., 1, 0])
    w, h = rboxes[:, 2] * stretch, rboxes[:, 3] * area_gain / stretch
    return xp.stack([*unstack_columns(centers), w, h, xp.atan2(axis[:, 1], axis[:, 0])], -1)


def scale_rboxes(rboxes: Array, scale_x: float, scale_y: float) -> Array:
    """Resize ``(N, 5)`` rboxes with their image. See :func:`warp_rboxes`."""
    rows = [[scale_x, 0, 0], [0, scale_y, 0]]
    return warp_rboxes(rboxes, get_array_module(rboxes).asarray(rows, dtype=rboxes.dtype, device=rboxes.device))


def points_in_rboxes(points: Array, rboxes: Array) -> Array:
    """Return whether ``(..., 2)`` points lie in or on ``(..., 5)`` rboxes. The shapes broadcast."""
    check_trailing_shape('points', points, 2)
    check_trailing_shape('rboxes', rboxes, 5)
    xp, dx, dy = get_array_module(rboxes), points[..., 0] - rboxes[..., 0], points[..., 1] - rboxes[..., 1]
    cos, sin = xp.cos(rboxes[..., 4]), xp.sin(rboxes[..., 4])
    return (abs(dx * cos + dy * sin) <= rboxes[..., 2] / 2) & (abs(dy * cos - dx * sin) <= rboxes[..., 3] / 2)
