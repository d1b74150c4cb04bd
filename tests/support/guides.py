"""The code of the manual's pages."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
IDEAS = ["Huber", "NStep", "DecayingEpsilon", "Polyak", "Dirichlet", "Prioritised", "Sphere"]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def example(page):
    """A page's Python blocks as one script."""
    return "\n".join(blocks(page))


def ideas_script(**fields):
    """The algorithms of docs/algorithms.md in a small sweep, as a script."""
    space = {"hidden": 16, "replay_size": 64, "batch_size": 4, "target_period": 20, "width": 16, "decay_steps": 500}
    fields = {"name": "ideas", "env": "scavenger-2", "space": space, "episodes": 1, "out": "study"} | fields
    code = "\n".join(blocks("algorithms.md")[:-1]).replace("agent = cgpi_ray.train(", "# ")
    return f"""{code}
sweep = cgpi_ray.Sweep(algorithms=[{", ".join(IDEAS)}], **{fields!r})
if __name__ == "__main__":
    sweep.main()
"""
