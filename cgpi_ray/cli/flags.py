"""The flags that every sweep script takes."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from cgpi_ray.cli.commandline import Parser
from cgpi_ray.errors import UsageError
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.settings.numbers import parse_number
from cgpi_ray.settings.parsing import WORD_BREAK, bracketed_items, parse_value, split_list, split_outside_brackets
from cgpi_ray.settings.space import OWNERS

# Each replaces the Sweep field of its name. The values stay text here; the settings check them.
FIELDS = {
    "algorithms": ("A[,B]", "the algorithms to compare: usfa, constrained-usfa, names from the script, or module:name"),
    "steps": ("N", "training steps of each reported agent, such as 50000 or 50k"),
    "seeds": ("N", "reported agents"),
    "tuning_steps": ("N", "training steps of each tuning agent (default: --steps)"),
    "tuning_seeds": ("N", "agents for each configuration while tuning"),
    "search": ("grid|halving|optuna", "train every configuration in full, drop the worst at each rung, or ask Optuna"),
    "samples": ("N", "the configurations that Optuna suggests in all (default: 24)"),
    "round_size": ("N", "how many of them it suggests at a time (default: 4)"),
    "sources": ("TASKS", "training tasks, written like the targets"),
    "targets": ("TASKS", "test tasks: one-hot, signed-one-hot, cube, cube:COUNT[:SEED], or vectors as in '1,-1;0,1'"),
    "methods": ("A[,B]", "methods to report beside the six: CGPI-blend, CGPI-T-lower, CGPI-T-upper, or module:name"),
    "references": ("A[,B]", "references to report beside them: random, specialist"),
    "episodes": ("N", "evaluation episodes for each method and target"),
    "out": ("DIR", "the study folder (default: under results/)"),
    "address": ("HOST:PORT", "a Ray cluster (default: the one on this machine, else a private Ray)"),
    "cpus": ("N", "use a private Ray with N cores"),
}

# Any word that starts with `NAME=` begins an axis. Within a word, only a real axis does, so that text may hold `=`.
_AXIS_NAME = "|".join([*Hyperparameters.model_fields, *(rf"{owner}\.[\w-]+" for owner in OWNERS)]).replace("_", "[_-]")
_NEXT_AXIS = rf"{WORD_BREAK}(?=\s*[\w.-]+\s*=)|[\s,;](?=(?:{_AXIS_NAME})\s*=)"


class Flags(NamedTuple):
    fields: dict[str, Any]
    axes: dict[str, list[Any]]
    paper: bool
    dry_run: bool
    pins: dict[str, str]


def read_flags(name: str, argv: Sequence[str] | None) -> Flags:
    parser = Parser(
        description=f"The {name} sweep. With no flags it runs a laptop budget. Run it again to resume.",
    )
    parser.add_argument("--paper", action="store_true", help="the paper's whole grid and budget")
    for field, (metavar, text) in FIELDS.items():
        parser.add_argument(f"--{field.replace('_', '-')}", metavar=metavar, help=text)
    axis_help = (
        f"replace one axis of the grid: {', '.join(Hyperparameters.model_fields)}, a setting of your own algorithm, "
        "or env., network. or method.NAME"
    )
    parser.add_argument("--set", action="extend", nargs="+", default=[], metavar="NAME=V[,V...]", help=axis_help)
    add_pin_flag(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="print the plan, what is done and the time left; start nothing"
    )
    given = parser.parse_args(argv)
    fields = {field: getattr(given, field) for field in FIELDS if getattr(given, field) is not None}
    if fields.keys() & {"address", "cpus"}:
        fields = {"address": None, "cpus": None} | fields  # either flag overrules both of the script's choices
    return Flags(fields, _axes(given.set), given.paper, given.dry_run, read_pins(given.pin))


def add_pin_flag(parser: Parser) -> None:
    text = "treat edited code as the same as a stored identity, which the plan prints"
    parser.add_argument("--pin", action="extend", nargs="+", default=[], metavar="NAME=IDENTITY", help=text)


def read_pins(words: Sequence[str]) -> dict[str, str]:
    """The identity for each name. A name may itself hold `=`, as in `Walk size=5`."""
    pins: dict[str, str] = {}
    for word in words:
        name, _, identity = map(str.strip, word.rpartition("="))
        if not (name and identity):
            raise UsageError(f"--pin takes NAME=IDENTITY, in quotes if NAME holds a space; got {word!r}")
        if pins.setdefault(name, identity) != identity:
            raise UsageError(f"--pin {name} is given twice, as {pins[name]} and as {identity}")
    return pins


def _axes(words: list[str]) -> dict[str, list[Any]]:
    """The values of each axis. The shell splits `lr=3e-4, 1e-4` and `env.size=[5, 5]`, so the words are rejoined."""
    line = re.sub(rf"{WORD_BREAK}(?==)|(?<=\d){WORD_BREAK}(?=[xX×]{WORD_BREAK}\d)", " ", WORD_BREAK.join(words))
    line = re.sub(rf"(?<=\d [xX×]){WORD_BREAK}", " ", line)
    axes: dict[str, list[Any]] = {}
    for assignment in split_outside_brackets(line, _NEXT_AXIS):
        name, equals, text = assignment.partition("=")
        if not equals or WORD_BREAK in name.strip(WORD_BREAK):
            got = assignment.replace(WORD_BREAK, " ")
            raise UsageError(f"--set takes NAME=V[,V...], such as lr=3e-4,1e-4; got {got!r}")
        name = name.strip(f"{WORD_BREAK} ").replace("-", "_")
        if name in axes:
            raise UsageError(f"--set {name} is given twice; list its values once, as in {name}=A,B")
        try:
            axes[name] = _values(name, split_list(text, f"[,{WORD_BREAK}]"))
        except UsageError as error:
            raise UsageError(f"--set {name}: {error}") from None
    return axes


def _values(name: str, items: list[str]) -> list[Any]:
    if name not in Hyperparameters.model_fields:
        return list(map(parse_value, items))
    if name == "hidden":
        return _networks(items)
    # Every other hyperparameter is one number, so brackets can only hold the list of its values.
    return [parse_value(each) for item in items for each in bracketed_items(item) or [item]]


def _networks(items: list[str]) -> list[Any]:
    """The layer widths of each network."""
    if len(items) > 1 and all(isinstance(parse_number(item), int) for item in items):
        raise UsageError(
            f"{','.join(items)} is ambiguous: write {'x'.join(items)} for one network, or "
            f"{','.join(f'[{item}]' for item in items)} for networks of one layer each"
        )
    networks: list[Any] = []
    for item in items:
        values = tuple(map(parse_value, bracketed_items(item) or [item]))
        networks += values if any(isinstance(value, tuple | str) for value in values) else [values]
    return networks
