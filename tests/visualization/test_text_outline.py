import cv2
import numpy as np
import pytest

from aerial_plugin.visualization.drawing import draw_text


@pytest.mark.parametrize('font_scale', [0.4, 0.5, 1.0, 2.0])
def test_outline_stays_adjacent_to_glyphs(font_scale):
    image = np.full((100, 700, 3), 128, np.uint8)
    draw_text(image, 'large-vehicle: 167', np.array([10, 70]), font_scale, (0, 0, 255))
    is_glyph = image[..., 2].astype(int) - image[..., 0] > 30
    is_outline = image.max(axis=2) < 64
    is_near_glyph = cv2.dilate(is_glyph.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    assert is_outline.any() and is_near_glyph[is_outline].all()
    glyph_columns, outline_columns = np.nonzero(is_glyph)[1], np.nonzero(is_outline)[1]
    assert abs(outline_columns.max() - glyph_columns.max()) <= 2
