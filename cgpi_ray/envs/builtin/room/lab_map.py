"""The room as a compiled Quake III map (IBSP version 46) in a pk3 archive.

One convex room needs no space partition, visibility or lighting pass, so this writes the result directly, where
DeepMind Lab's map compiler would take seconds for every instance. Model 0 is the room and model 1 the pillar.
"""

import struct
from itertools import pairwise
from math import cos, sin, tau
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from cgpi_ray.envs.builtin.room.engine import Point
from cgpi_ray.envs.builtin.room.scenery import COLOURS, HEIGHT, PILLAR_RADIUS, SIDE, TILE, WALLS, texture

_Corner = tuple[float, float, float]
_Quad = tuple[str, list[_Corner]]
"""A surface's name and its corners, clockwise from the side that shows."""

_LUMPS = (  # noqa: SIM905
    "entities shaders planes nodes leaves leaf_faces leaf_brushes models brushes brush_sides vertices indices fogs "
    "faces lightmaps light_grid visibility"
).split()
_ENTITIES = b"""
{ "classname" "worldspawn" }
{ "classname" "info_player_start" "randomAngleRange" "0" }
{ "classname" "func_static" "model" "*1" }
\0"""
_SOLID, _PLANAR, _NO_FOG, _LIT_BY_VERTEX = 1, 1, -1, -3
_TRIANGLES = (0, 1, 2, 0, 2, 3)
_ROOM = (-SIDE, -SIDE, 0), (SIDE, SIDE, HEIGHT)
_PILLAR = (-PILLAR_RADIUS, -PILLAR_RADIUS, 0), (PILLAR_RADIUS, PILLAR_RADIUS, HEIGHT)
_PILLAR_SIDES = 12
_THICKNESS = 64


def _upright(surface: str, left: Point, right: Point) -> _Quad:
    return surface, [(*left, 0), (*left, HEIGHT), (*right, HEIGHT), (*right, 0)]


def _room_quads() -> list[_Quad]:
    corners = [start for start, _ in WALLS.values()]
    floor: _Quad = "floor", [(x, y, 0) for x, y in corners]
    ceiling: _Quad = "ceiling", [(x, y, HEIGHT) for x, y in reversed(corners)]
    return [floor, ceiling, *(_upright(surface, *ends) for surface, ends in WALLS.items())]


def _pillar_quads() -> list[_Quad]:
    """Two-sided, because the last step ends inside it."""
    angles = [tau * n / _PILLAR_SIDES for n in range(_PILLAR_SIDES + 1)]
    rim = [(PILLAR_RADIUS * cos(angle), PILLAR_RADIUS * sin(angle)) for angle in angles]
    return [_upright("goal", *ends) for way in (rim, rim[::-1]) for ends in pairwise(way)]


def _slabs() -> list[np.ndarray]:
    """The six solid boxes around the room, each as (lowest corner, highest corner)."""
    slabs = []
    for axis in range(3):
        for side in range(2):
            slab = np.array(_ROOM) + np.array([[-_THICKNESS], [_THICKNESS]])
            slab[1 - side, axis] = _ROOM[side][axis]
            slabs.append(slab)
    return slabs


def _add_faces(lumps: dict[str, bytes], quads: list[_Quad]) -> None:
    lumps["indices"] = struct.pack("<6i", *_TRIANGLES)
    for n, (surface, corners) in enumerate(quads):
        points = np.array(corners)
        normal = np.cross(points[2] - points[0], points[1] - points[0])
        normal = normal / np.linalg.norm(normal)
        for x, y, z in corners:
            lumps["vertices"] += struct.pack("<5f8x3f4B", x, y, z, (x + y) / TILE, z / TILE, *normal, *[255] * 4)
        numbers = list(COLOURS).index(surface), _NO_FOG, _PLANAR, 4 * n, 4, 0, len(_TRIANGLES), _LIT_BY_VERTEX
        lumps["faces"] += struct.pack("<8i52x3f8x", *numbers, *normal)


def _add_brushes(lumps: dict[str, bytes], boxes: list[np.ndarray]) -> None:
    """The engine reads a brush's bounds from its sides, in the order -x, x, -y, y, -z, z."""
    for n, box in enumerate(boxes):
        lumps["brushes"] += struct.pack("<3i", 6 * n, 6, 0)
        for side in range(6):
            axis, high = divmod(side, 2)
            sign = 1 if high else -1
            lumps["planes"] += struct.pack("<4f", *(sign * np.eye(3)[axis]), sign * box[high, axis])
            lumps["brush_sides"] += struct.pack("<2i", 6 * n + side, 0)


def _add_tree(lumps: dict[str, bytes], faces: int, brushes: int) -> None:
    """One node splits along the first plane, an outer one. The leaf behind it holds everything."""
    bounds = *_ROOM[0], *_ROOM[1]
    lumps["nodes"] = struct.pack("<9i", 0, -1, -2, *bounds)
    outside, inside = (-1, -1, *[0] * 10), (0, 0, *bounds, 0, faces, 0, brushes)
    lumps["leaves"] = struct.pack("<24i", *outside, *inside)
    lumps["leaf_faces"] = struct.pack(f"<{faces}i", *range(faces))
    lumps["leaf_brushes"] = struct.pack(f"<{brushes}i", *range(brushes))


def _bsp() -> bytes:
    room, pillar, slabs = _room_quads(), _pillar_quads(), _slabs()
    lumps = dict.fromkeys(_LUMPS, b"")
    lumps["entities"] = _ENTITIES
    lumps["shaders"] = b"".join(struct.pack("<64s2i", f"room/{name}".encode(), 0, _SOLID) for name in COLOURS)
    lumps["models"] = struct.pack("<6f4i", *_ROOM[0], *_ROOM[1], 0, len(room), 0, len(slabs))
    lumps["models"] += struct.pack("<6f4i", *_PILLAR[0], *_PILLAR[1], len(room), len(pillar), len(slabs), 0)
    _add_faces(lumps, room + pillar)
    _add_brushes(lumps, slabs)
    _add_tree(lumps, len(room), len(slabs))
    header, body = struct.pack("<4si", b"IBSP", 46), b""
    first_offset = len(header) + 8 * len(lumps)
    for lump in lumps.values():
        header += struct.pack("<2i", first_offset + len(body), len(lump))
        body += lump + bytes(-len(lump) % 4)
    return header + body


def write_pk3(path: Path) -> None:
    with ZipFile(path, "w") as archive:
        archive.writestr("maps/room.bsp", _bsp())
        for surface in COLOURS:
            archive.writestr(f"room/{surface}.png", texture(surface))
