"""A user's project of many files, with a number at each kind of place where one can hide.

Every number is written `1.0  # NAME`, or is a data file's content. Each adds to the reward of an episode's last step,
which lies beyond the random play that a sweep looks at, or to what a method or the network computes.
"""

import importlib
import os
import re
import sys
from pathlib import Path

FILES = {
    "script.py": """
import dataclasses, enum, functools, importlib, os, typing
from pathlib import Path
import gymnasium, numpy as np
import cgpi_ray, settings
import lab.rewards
from lab.base import Base

class Level(enum.Enum):
    LOW = 1.0  # enum

class Pair(typing.NamedTuple):
    first: float = 1.0  # named_tuple

@dataclasses.dataclass
class Config:
    bonus: float
    extra: float = 1.0  # dataclass_default

class Rules:
    @classmethod
    def of_class(cls):
        return 1.0  # classmethod
    @staticmethod
    def static():
        return 1.0  # staticmethod
    @functools.cached_property
    def cached(self):
        return 1.0  # cached_property

@functools.cache
def remembered():
    return 1.0  # cached_function

def adding(amount):
    return lambda: amount

closure = adding(
    1.0  # closure
)
TABLE = np.array([
    1.0  # array
])
settings.ASSIGNED = 1.0  # assignment

class Long(Base):
    def __init__(self, config, path):
        self.config, self.opened = config, float(path.read_text())

    def prize(self, default=
        1.0  # default
    ):
        from lab import late
        import helper
        return sum([
            default, self.config.bonus, self.config.extra, self.opened, Level.LOW.value, Pair().first, self.inherited,
            Rules.of_class(), Rules.static(), Rules().cached, remembered(), closure(), TABLE[0], settings.ASSIGNED,
            lab.rewards.deep(), late.VALUE, helper.value(), getattr(lab.rewards.OPTIONS, "by" + "_name"),
            importlib.import_module("plug" + "in").value(), float(Path("data", "la" + "te.txt").read_text()),
            float(os.environ.get("PRIZE", 1)),
        ])

ENV = cgpi_ray.Env(Long, path=Path("data/argument.txt"), config=Config(
    1.0  # dataclass_argument
))

def mine(values):
    from opinions import weight
    return values.q * np.cos(3 * weight() + float(Path("data", "meth" + "od.txt").read_text()))
""",
    "settings.py": "ASSIGNED = 0\n",
    "helper.py": "def value():\n    return 1.0  # imported_module\n",
    "plugin.py": "def value():\n    return 1.0  # computed_import\n",
    "opinions.py": "def weight():\n    return 1.0  # method_helper\n",
    "lab/__init__.py": "",
    "lab/late.py": "VALUE = 1.0  # imported_name\n",
    "lab/rewards.py": """
import types
from pathlib import Path
AT_IMPORT = float((Path(__file__).parents[1] / "data/imported.txt").read_text())
OPTIONS = types.SimpleNamespace(by_name=
    1.0  # computed_attribute
)
def deeper():
    return 1.0  # second_call
def deep():
    return deeper() + AT_IMPORT
""",
    "lab/base.py": """
import gymnasium, numpy as np
class Base(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)
    reward_space = gymnasium.spaces.Box(0, 1e6, (2,))
    inherited = 1.0  # class_attribute
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1), {}
    def step(self, action):
        self.time += 1
        ends = self.time == 102
        return np.array([self.time / 102]), np.eye(2)[action] * (self.prize() if ends else 0.01), ends, False, {}
""",
    **dict.fromkeys(["data/argument.txt", "data/late.txt", "data/imported.txt", "data/method.txt"], "1.0"),
}
NUMBERS = [
    *(name for text in FILES.values() for name in re.findall(r"1\.0  # (\w+)", text)),
    *(name for name in FILES if name.startswith("data/")),
    "$PRIZE",
]
OF_THE_METHOD = ["method_helper", "data/method.txt"]
SEEN_ONLY_WHEN_RUN = ["computed_import", "data/argument.txt", "data/late.txt", "data/method.txt"]


class Project:
    """In the current folder. Each `load` is like a new process."""

    def __init__(self):
        for name, text in FILES.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)

    def set(self, name, number):
        if name.startswith("$"):
            os.environ[name[1:]] = str(number)
        elif name in FILES:
            Path(name).write_text(str(number))
        else:
            (file,) = (file for file, text in FILES.items() if re.search(rf"# {name}\b", text))
            Path(file).write_text(re.sub(rf"[\d.]+(  # {name}\b)", rf"{number}\1", Path(file).read_text()))

    def append(self, file, text):
        Path(file).write_text(Path(file).read_text() + text)

    def forget(self):
        modules = {name.removesuffix(".py").partition("/")[0] for name in FILES}
        for name in [name for name in sys.modules if name.partition(".")[0] in modules]:
            del sys.modules[name]
        importlib.invalidate_caches()

    def load(self):
        self.forget()
        return importlib.import_module("script")
