"""Reference implementations of merging and packing in plain Python. The compiled versions must give equal results."""

import math

from aerial_plugin.ops.packing.strips import STRIP_WIDTH_FACTORS, TARGET_FILL_RATIO, WIDTH_STEP


def compute_area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def merge_regions(boxes):
    """Merge xyxy ``boxes`` by Algorithm 1 of UFPMP-Det."""
    remaining, regions = sorted(boxes, key=compute_area), []
    while remaining:
        a, has_grown = remaining.pop(0), True
        while has_grown:
            has_grown, rejected = False, []
            for b in remaining:
                union = [min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])]
                if compute_area(a) + compute_area(b) >= compute_area(union):
                    a, has_grown = union, True
                else:
                    rejected.append(b)
            remaining = rejected
        regions.append(a)
    return regions


def pack_strip(sizes_wh, width, height):
    """Return each rectangle's (x, y, canvas index), and each canvas's used size."""
    remaining = sorted(range(len(sizes_wh)), key=lambda index: (-sizes_wh[index][1], -sizes_wh[index][0]))
    positions, used_sizes = [None] * len(sizes_wh), [[0, 0]]

    def place_first_fit(x, y, free_w, free_h):
        for index in remaining:
            w, h = sizes_wh[index]
            if w <= free_w and h <= free_h:
                remaining.remove(index)
                positions[index] = [x, y, len(used_sizes) - 1]
                used_sizes[-1] = [max(used_sizes[-1][0], x + w), max(used_sizes[-1][1], y + h)]
                return w, h
        return None

    def fill_space(x, y, free_w, free_h):
        placed = place_first_fit(x, y, free_w, free_h)
        if placed and remaining:
            w, h = placed
            if free_w - w < min(sizes_wh[index][0] for index in remaining):
                fill_space(x, y + h, free_w, free_h - h)
            elif free_h - h < sizes_wh[remaining[-1]][1]:
                fill_space(x + w, y, free_w - w, free_h)
            else:
                fill_space(x + w, y, free_w - w, h)
                fill_space(x, y + h, free_w, free_h - h)

    while remaining:
        top = used_sizes[-1][1]
        first_size = place_first_fit(0, top, width, height - top)
        if first_size:
            fill_space(first_size[0], top, width - first_size[0], first_size[1])
        else:
            used_sizes.append([0, 0])
    return positions, used_sizes


def pack_rectangles(sizes_wh, canvas_size):
    """Return the best of several strip packings, in rows and then in columns. All rectangles must fit on a canvas."""
    total_area, min_cost, best = sum(w * h for w, h in sizes_wh), math.inf, ([], [])
    for step in (1, -1) if sizes_wh else ():
        oriented, (max_width, max_height), tried_widths = (
            [pair[::step] for pair in sizes_wh],
            canvas_size[::step],
            set(),
        )
        widest = max(w for w, _ in oriented)
        for factor in STRIP_WIDTH_FACTORS:
            target_width = max(int(factor * math.sqrt(total_area)), widest)
            width = min(math.ceil(target_width / WIDTH_STEP) * WIDTH_STEP, max_width)
            if width in tried_widths or total_area >= TARGET_FILL_RATIO * min_cost:
                continue
            tried_widths.add(width)
            positions, used_sizes = pack_strip(oriented, width, max_height)
            cost = (len(used_sizes) - 1) * max_width * max_height + math.prod(used_sizes[-1])
            if cost < min_cost:
                min_cost = cost
                best = [[*xy[::step], canvas] for *xy, canvas in positions], [size[::step] for size in used_sizes]
    return best
