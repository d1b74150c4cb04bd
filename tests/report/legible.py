"""A check that all of a figure's text can be read."""

from itertools import combinations

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text


def shown_labels(figure):
    """The box of every piece of text that is drawn."""
    renderer, boxes = FigureCanvasAgg(figure).get_renderer(), {}
    draw_text = renderer.draw_text

    def record(gc, x, y, text, font, angle, *arguments, mtext=None, **options):
        if mtext is not None:
            boxes[mtext] = text, mtext.get_window_extent(renderer)
        return draw_text(gc, x, y, text, font, angle, *arguments, mtext=mtext, **options)

    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    renderer.draw_text = record
    figure.draw(renderer)
    # Text of several lines is drawn a line at a time, without its owner.
    for each in figure.findobj(lambda each: isinstance(each, Text) and "\n" in each.get_text()):
        if each.get_visible():
            boxes[each] = each.get_text(), each.get_window_extent(renderer)
    return list(boxes.values())


def assert_legible(drawing):
    labels, page = shown_labels(drawing.figure), drawing.figure.bbox.padded(1)
    assert len(labels) > 3
    for text, box in labels:
        assert page.contains(*box.min) and page.contains(*box.max), (drawing.name, text)
    for (first, one), (second, other) in combinations(labels, 2):
        assert not one.padded(-0.5).overlaps(other.padded(-0.5)), (drawing.name, first, second)
