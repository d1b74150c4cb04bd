"""Draws the appendix's figures from a study's stored scores: python analysis/figures.py STUDY FOLDER

A starting point for a paper's own versions: each drawing holds an ordinary matplotlib figure.
"""

import sys
from pathlib import Path

from cgpi_ray import Study
from cgpi_ray.paths import slug
from cgpi_ray.report.figures import transfer as transfer_figures
from cgpi_ray.report.figures.style import figure_style

study, folder = Study(sys.argv[1]), Path(sys.argv[2])
folder.mkdir(parents=True, exist_ok=True)
results = study.results()

with figure_style():
    for env in results.envs:
        own = results.on(env)
        winner = own.finalists[-1]  # a constrained winner, or the last of several algorithms
        drawings = {
            "6": transfer_figures.aggregates(own),
            "9": transfer_figures.profiles(own, winner),
            "10a": transfer_figures.gains(own, winner),
            "10b": transfer_figures.bounding(own, winner),
        }
        for number, drawing in drawings.items():
            for suffix, data in drawing.files().items() if drawing else ():
                (folder / f"{slug(env)}-figure-{number}.{suffix}").write_bytes(data)
