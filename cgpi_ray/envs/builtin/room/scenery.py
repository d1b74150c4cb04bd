"""The room's looks, shared by the engines."""

from io import BytesIO

from PIL import Image

from cgpi_ray.envs.builtin.room.engine import PILLAR, UNITS, WALL

SIDE = round(WALL * UNITS)
"""From the centre to a wall, in map units, as are the next three."""
HEIGHT = 192
PILLAR_RADIUS = round(PILLAR * UNITS)
TILE = 128
"""The side of a texture, which has one pixel a unit."""

WALLS = {
    "left": ((-SIDE, -SIDE), (-SIDE, SIDE)),
    "far": ((-SIDE, SIDE), (SIDE, SIDE)),
    "right": ((SIDE, SIDE), (SIDE, -SIDE)),
    "near": ((SIDE, -SIDE), (-SIDE, -SIDE)),
}
"""Each wall's ends, clockwise from above."""

COLOURS = {
    "left": (20, 150, 20),
    "far": (20, 20, 220),
    "right": (170, 170, 170),
    "near": (110, 90, 40),
    "floor": (70, 70, 70),
    "ceiling": (15, 15, 15),
    "goal": (255, 0, 0),
}


def texture(surface: str) -> bytes:
    """A PNG file. Walls are striped, so that moving along one changes the view."""
    colour = COLOURS[surface]
    image = Image.new("RGB", (TILE, TILE), colour)
    if surface in WALLS:
        image.paste(tuple(part * 3 // 4 for part in colour), (0, 0, TILE // 2, TILE))
    file = BytesIO()
    image.save(file, "PNG")
    return file.getvalue()
