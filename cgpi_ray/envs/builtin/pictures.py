"""Pictures of the built-in environments, drawn with Pillow so that no display or OpenGL is needed."""

import colorsys

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_SIZE, _FINE = 232, 3
"""Pixels, and the factor by which a picture is drawn larger to smooth its edges."""
_FLOOR, _WALL, _BODY = "#f2f2f2", "#888888", "#1f4e79"
_CLASSES = ("#E69F00", "#56B4E9", "#009E73", "#CC79A7", "#D55E00", "#F0E442")


def _canvas() -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGB", (_SIZE * _FINE, _SIZE * _FINE), _FLOOR)
    return image, ImageDraw.Draw(image)


def reacher_picture(joints: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """From above: the base, elbow and fingertip (3, 2), and the goals as red dots named by their entry of w."""
    (image, pen), scale = _canvas(), _SIZE * _FINE / 0.48

    def at(point: np.ndarray) -> tuple[float, float]:
        return (0.24 + point[0]) * scale, (0.24 - point[1]) * scale

    pen.line([at(joint) for joint in joints], _BODY, round(0.016 * scale))
    for joint, colour in zip(joints, (_WALL, _BODY, "#009E73"), strict=True):
        pen.circle(at(joint), 0.012 * scale, colour)
    font = ImageFont.load_default(11 * _FINE)
    for index, goal in enumerate(goals):
        pen.circle(at(goal), 0.008 * scale, "#d62728")
        pen.text(at(goal + np.array([0.022, 0.022])), f"w{index}", _WALL, font, anchor="mm")
    return np.asarray(image.reduce(_FINE))


def scavenger_picture(grid: np.ndarray, agent: np.ndarray, d: int) -> np.ndarray:
    """Objects as discs numbered by class, where grid (rows, columns) is not negative, and the agent as a square."""
    (image, pen), cell = _canvas(), _SIZE * _FINE / len(grid)
    font = ImageFont.load_default(10 * _FINE)
    for row, column in np.argwhere(grid >= 0).tolist():
        kind, centre = int(grid[row, column]), ((column + 0.5) * cell, (row + 0.5) * cell)
        hue = "#{:02x}{:02x}{:02x}".format(*(round(255 * part) for part in colorsys.hsv_to_rgb(kind / d, 0.5, 0.95)))
        pen.circle(centre, 0.38 * cell, _CLASSES[kind] if d <= len(_CLASSES) else hue)
        pen.text(centre, str(kind), "black", font, anchor="mm")
    row, column = agent.tolist()
    pen.rectangle(((column + 0.1) * cell, (row + 0.1) * cell, (column + 0.9) * cell, (row + 0.9) * cell), _BODY)
    return np.asarray(image.reduce(_FINE))
