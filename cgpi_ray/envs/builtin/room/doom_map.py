"""The room as a WAD file: a map in the Universal Doom Map Format, its textures and the pillar."""

import struct

from cgpi_ray.envs.builtin.room.scenery import COLOURS, HEIGHT, PILLAR_RADIUS, TILE, WALLS, texture

SUMMON_DISTANCE = 18
"""`summon` puts an actor ahead of the player by the player's radius plus twice its own."""

_ACTOR = f"""
actor Pillar {{
  Radius 1
  YScale {HEIGHT / TILE}
  +NOBLOCKMAP
  +FLOORHUGGER
  States {{
  Spawn:
    PILR A -1
    Stop
  }}
}}
"""
_SPRITE = f"""
sprite PILRA0, {2 * PILLAR_RADIUS}, {TILE} {{
  Offset {PILLAR_RADIUS}, {TILE}
  Patch goal, 0, 0
}}
"""


def _block(kind: str, **fields: object) -> str:
    return f"{kind} {{ {' '.join(f'{name} = {value};' for name, value in fields.items())} }}"


def _map() -> str:
    blocks = ['namespace = "zdoom";', _block("thing", type=1, x=0.0, y=0.0, angle=0)]
    for n, (surface, ((x, y), _)) in enumerate(WALLS.items()):
        blocks += [
            _block("vertex", x=float(x), y=float(y)),
            _block("linedef", v1=n, v2=(n + 1) % len(WALLS), sidefront=n, blocking="true"),
            _block("sidedef", sector=0, texturemiddle=f'"{surface}"'),
        ]
    surfaces = {"texturefloor": '"floor"', "textureceiling": '"ceiling"'}
    return "\n".join([*blocks, _block("sector", heightceiling=HEIGHT, lightlevel=255, **surfaces)])


def wad() -> bytes:
    lumps = {
        "MAP01": b"",
        "TEXTMAP": _map().encode(),
        "ENDMAP": b"",
        "DECORATE": _ACTOR.encode(),
        "MAPINFO": b'map MAP01 "Room" { EvenLighting }',
        "TEXTURES": _SPRITE.encode(),
        "TX_START": b"",
        **{surface.upper(): texture(surface) for surface in COLOURS},
        "TX_END": b"",
    }
    header, entry = struct.Struct("<4sii"), struct.Struct("<ii8s")
    body = directory = b""
    for name, lump in lumps.items():
        directory += entry.pack(header.size + len(body), len(lump), name.encode())
        body += lump
    return header.pack(b"PWAD", len(lumps), header.size + len(body)) + body + directory
