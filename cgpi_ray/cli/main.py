"""The commands and their flags. Each command's module is loaded only when it is called."""

import importlib
import sys
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

from cgpi_ray.cli.commandline import Parser, one_line_errors
from cgpi_ray.cli.flags import FIELDS, add_pin_flag
from cgpi_ray.paths import outside_studies
from cgpi_ray.usercode.imports import ignoring_study_code

_PATHS = ("study", "studies", "destination", "out")


def _parser() -> Parser:
    parser = Parser(prog="cgpi", description="Works on study folders.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, *, study: bool = True, request: bool = False, **flags: str) -> Parser:
        own = commands.add_parser(name, help=text, description=text)
        if study:
            own.add_argument("study", type=Path, metavar="STUDY", help="a study folder")
        if request:
            own.add_argument("--request", metavar="KEY", help="one of the study's requests (default: the latest)")
        for flag, help_text in flags.items():
            own.add_argument(f"--{flag}", help=help_text)
        return own

    env, network = (
        f"the {part} as module:name, if it is not where the sweep found it" for part in ("environment", "network")
    )
    code = "your algorithms as NAME=module:name, with commas between, if they are not where the sweep found them"
    command("status", "show how far a study is, also while it runs")
    command(
        "report",
        "write report.html with its figures and tables; provisional while the sweep is unfinished",
        request=True,
    )
    compare = command(
        "compare", "score several studies on one scale", study=False, out="the folder to write (default: comparison)"
    )
    compare.set_defaults(out="comparison")
    compare.add_argument("studies", nargs="+", metavar="STUDY", help="study folders, each optionally as STUDY@REQUEST")
    shared: dict[str, Any] = {
        name: FIELDS[name][1] for name in ("targets", "methods", "references", "episodes", "address", "cpus")
    }
    evaluate = command(
        "evaluate",
        "play the reported agents on new targets, methods or episodes, without training",
        request=True,
        env=env,
        network=network,
        code=code,
        **shared,
    )
    add_pin_flag(evaluate)
    command(
        "render",
        "make a GIF of methods side by side on one target",
        request=True,
        target="the task, as in 1,-1,-1,1 (default: where CGPI-T and GPI-T differ most)",
        methods="default: GPI-S,GPI-T,CGPI-T",
        seed="the agent (default: 0)",
        algorithm="its algorithm (default: the first)",
        code=code,
        config="its configuration (default: the winner)",
        env=f"one of the study's environments; or {env}",
        network=network,
        episode="the evaluation episode (default: 0)",
        steps="show only this many steps",
        out="the file to write (default: render.gif)",
    ).set_defaults(out="render.gif")
    export = command("export", "make a small, movable copy with the results and final weights")
    export.add_argument(
        "destination", nargs="?", type=Path, metavar="DESTINATION", help="a new folder (default: STUDY-export)"
    )
    export.add_argument("--out", type=Path, help="the same as DESTINATION")
    command("sync", "rebuild the study's MLflow experiment from the folder")
    command(
        "doctor", "check the cluster, versions, MLflow, disk and renderer", study=False, address=FIELDS["address"][1]
    )
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors(), ignoring_study_code():
        arguments = vars(_parser().parse_args(argv))
        # Ray, MLflow, Matplotlib and Numba all take code or settings from the current folder.
        if (outside := outside_studies(Path.cwd())) != Path.cwd():
            arguments |= {name: _absolute(arguments[name]) for name in _PATHS if arguments.get(name)}
        with chdir(outside):
            if str(outside) not in sys.path:
                sys.path.append(str(outside))  # for module:name, as under `python -m`
            name = arguments.pop("command")
            getattr(importlib.import_module(f"cgpi_ray.cli.commands.{name}"), name)(**arguments)


def _absolute(given: Any) -> Any:
    """A path, or a list of them, in the type that it came in."""
    if isinstance(given, list):
        return list(map(_absolute, given))
    return type(given)(Path(given).expanduser().absolute())
