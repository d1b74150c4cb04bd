"""A GIF of several methods playing one target side by side."""

import io
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps

from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.evaluation.methods import Method
from cgpi_ray.evaluation.rollouts import Evaluator
from cgpi_ray.report.figures.style import INK, look
from cgpi_ray.settings.numbers import format_value

MAX_STEPS = 2000
_PANEL, _CAPTION, _FOOT, _COLUMNS = 240, 30, 26, 3
_FASTEST_FPS = 25


def side_by_side(
    evaluator: Evaluator, env: EnvInfo, methods: Mapping[str, Method], target: np.ndarray, episode: int, steps: int
) -> tuple[bytes, list[float]]:
    """The GIF, and each method's return over the steps shown."""
    filmed = [_film(evaluator, env, methods, name, target, episode, steps) for name in methods]
    films, (_, _, stride, fps), font = [each.panels for each in filmed], filmed[0], ImageFont.load_default(14)
    columns = len(methods) if len(methods) <= 4 else _COLUMNS
    height = _PANEL + _CAPTION
    size, frames = (columns * _PANEL, -(-len(methods) // columns) * height + _FOOT), []
    for index in range(max(map(len, films))):
        frame = Image.new("RGB", size, "white")
        for position, film in enumerate(films):
            frame.paste(film[min(index, len(film) - 1)], (position % columns * _PANEL, position // columns * height))
        task = ", ".join(map(format_value, target.tolist()))
        foot = f"{'w' if env.gives_features else 'goal'} = ({task})   step {index * stride}"
        ImageDraw.Draw(frame).text((size[0] / 2, size[1] - _FOOT / 2), foot, INK, font, anchor="mm")
        frames.append(frame)
    palette, gif = frames[0].quantize(128), io.BytesIO()
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(gif, "GIF", save_all=True, append_images=rest, duration=round(1000 * stride / fps), loop=0)
    return gif.getvalue(), [each.total for each in filmed]


class _Film(NamedTuple):
    panels: list[Image.Image]
    total: float
    stride: int
    fps: float


def _film(
    evaluator: Evaluator,
    env: EnvInfo,
    methods: Mapping[str, Method],
    name: str,
    target: np.ndarray,
    episode: int,
    steps: int,
) -> _Film:
    panels, totals, font = list[Image.Image](), list[float](), ImageFont.load_default(14)
    with env.make.for_rendering() as world:
        fps = world.metadata.get("render_fps", 10)
        stride, colour = max(1, round(fps / _FASTEST_FPS)), look(name, methods)["color"]

        def draw(action: int, total: float) -> None:
            if len(totals) % stride == 0:
                panels.append(_panel(np.asarray(world.render()), name, colour, total, font))
            totals.append(total)

        evaluator.watch(world, {name: methods[name]}, target, episode, steps, draw)
    return _Film(panels, totals[-1], stride, fps)


def _panel(
    picture: np.ndarray, method: str, colour: str, total: float, font: ImageFont.FreeTypeFont | ImageFont.ImageFont
) -> Image.Image:
    panel, scene = Image.new("RGB", (_PANEL, _PANEL + _CAPTION), "white"), Image.fromarray(picture)
    scene = ImageOps.contain(scene, (_PANEL - 8, _PANEL - 8))
    panel.paste(scene, ((_PANEL - scene.width) // 2, _CAPTION + (_PANEL - scene.height) // 2))
    pen = ImageDraw.Draw(panel)
    pen.rectangle((4, _CAPTION - 4, _PANEL - 5, _CAPTION), ImageColor.getrgb(colour))
    pen.text((6, _CAPTION - 8), method, INK, font, anchor="ls")
    pen.text((_PANEL - 6, _CAPTION - 8), f"return {total:z.1f}", INK, font, anchor="rs")
    return panel
