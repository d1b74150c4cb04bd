"""A GIF of several methods playing one target side by side."""

import io
from collections.abc import Mapping
from itertools import islice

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
    films, totals, font = [], [], ImageFont.load_default(14)
    for method in methods:
        with env.make.for_rendering() as world:
            fps = world.metadata.get("render_fps", 10)
            stride, film = max(1, round(fps / _FASTEST_FPS)), []
            play, colour = (
                evaluator.episode(world, method, methods[method], target, episode),
                look(method, methods)["color"],
            )
            for step, (_, total) in enumerate(islice(play, steps + 1)):
                if step % stride == 0:
                    film.append(_panel(np.asarray(world.render()), method, colour, total, font))
        films.append(film)
        totals.append(total)

    columns = len(methods) if len(methods) <= 4 else _COLUMNS
    height = _PANEL + _CAPTION
    size, frames = (columns * _PANEL, -(-len(methods) // columns) * height + _FOOT), []
    for index in range(max(map(len, films))):
        frame = Image.new("RGB", size, "white")
        for position, film in enumerate(films):
            frame.paste(film[min(index, len(film) - 1)], (position % columns * _PANEL, position // columns * height))
        task = ", ".join(map(format_value, target.tolist()))
        foot = f"{'goal' if env.goals else 'w'} = ({task})   step {index * stride}"
        ImageDraw.Draw(frame).text((size[0] / 2, size[1] - _FOOT / 2), foot, INK, font, anchor="mm")
        frames.append(frame)
    palette, gif = frames[0].quantize(128), io.BytesIO()
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(gif, "GIF", save_all=True, append_images=rest, duration=round(1000 * stride / fps), loop=0)
    return gif.getvalue(), totals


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
