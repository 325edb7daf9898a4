"""Checks that a report's figures and page are legible."""

from itertools import combinations

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

MIN_FONT_SIZE_PX = 10
SMALLEST_PLOT_FONT_PX = 9 / 72 * 130
"""The size in a plot's own pixels of 9-point text, at the resolution of `encode_figure_uri`."""


def find_label_collisions(figure, monkeypatch):
    """Draw `figure`, and return the texts that overlap another text or extend past the figure's edge."""
    boxes = {}
    draw_text = Text.draw

    def record_text(text, renderer):
        draw_text(text, renderer)
        if text.get_visible() and text.get_text():
            boxes[text] = Text.get_window_extent(text, renderer).padded(-0.5)

    with monkeypatch.context() as patch:
        canvas = FigureCanvasAgg(figure)
        canvas.draw()  # The layout engine moves and removes labels, so only the second pass is recorded.
        patch.setattr(Text, "draw", record_text)
        canvas.draw()
    assert boxes
    overlapping = [(a.get_text(), b.get_text()) for a, b in combinations(boxes, 2) if boxes[a].overlaps(boxes[b])]
    clipped = [
        text.get_text() for text, box in boxes.items() if not all(figure.bbox.contains(*xy) for xy in box.corners())
    ]
    return overlapping + clipped


def assert_page_is_legible(page, width_px):
    """At a viewport of `width_px`, check that nothing scrolls sideways and that the plots' text is not too small."""
    page.set_viewport_size({"width": width_px, "height": 844})
    assert page.evaluate("document.documentElement.scrollWidth") == width_px
    assert page.eval_on_selector_all(".scroll", "all => all.every(one => one.scrollWidth <= one.clientWidth)")
    scales = page.eval_on_selector_all(".plots img", "all => all.map(image => image.clientWidth / image.naturalWidth)")
    assert min(scales) * SMALLEST_PLOT_FONT_PX >= MIN_FONT_SIZE_PX
