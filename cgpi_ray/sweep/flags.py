"""The flags that every sweep script takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cgpi_ray.settings.commandline import Parser
from cgpi_ray.settings.errors import UsageError
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.settings.numbers import typed
from cgpi_ray.settings.space import is_owned

# Each replaces the Sweep field of its name. The values stay text here; the settings check them.
FIELDS = {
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
        f"replace one axis of the grid: {', '.join(Hyperparameters.model_fields)}, or env., network. or method.NAME"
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
    """The shell splits `lr=3e-4, 1e-4` in two, so a word without `=` continues the axis before it."""
    axes: dict[str, list[Any]] = {}
    values = None
    for word in words:
        name, equals, text = word.rpartition("=")
        if equals:
            name = name.strip().replace("-", "_")
            if name in axes:
                raise UsageError(f"--set {name} is given twice; list its values once, as in {name}=A,B")
            values = axes[name] = []
        if values is None:
            raise UsageError(f"--set takes NAME=V[,V...], such as lr=3e-4,1e-4; got {word!r}")
        values += [value.strip() for value in text.split(",") if value.strip()]
    return {name: list(map(typed, values)) if is_owned(name) else values for name, values in axes.items()}
