"""`cgpi compare`."""

import json
import shlex
from pathlib import Path

from cgpi_ray.cli.terminal import Terminal
from cgpi_ray.errors import UsageError
from cgpi_ray.experiment.identities import Identities
from cgpi_ray.experiment.reader import Study
from cgpi_ray.experiment.scoring.comparison import Compared, compared
from cgpi_ray.report.page import comparison_report
from cgpi_ray.study.files import json_bytes

_RECORD = "comparison.json"


def compare(studies: list[str], out: str) -> None:
    opened = [Study(given) if Path(given).exists() else Study(*given.rsplit("@", 1)) for given in studies]
    if len({study.files.path.resolve() for study in opened}) < max(2, len(opened)):
        raise UsageError("compare needs two or more different studies")
    folder = Path(out).expanduser()
    if folder.exists() and not (folder / _RECORD).is_file() and (folder.is_file() or any(folder.iterdir())):
        raise UsageError(f"{folder} holds something other than a comparison; choose another --out")

    names = [Path(given).resolve().name for given in studies]
    named = dict(zip(names if len(set(names)) == len(names) else studies, opened, strict=True))
    requests = {name: study.files.request() for name, study in named.items()}
    results = compared(
        {
            name: Compared(requests[name], study.results(), Identities(study.files.folder))
            for name, study in named.items()
        }
    )
    outputs = results.files() | comparison_report(requests, results, shlex.join(["cgpi", "compare", *studies]))

    for stale in json.loads((folder / _RECORD).read_bytes()) if (folder / _RECORD).exists() else []:
        if (folder / stale).resolve().is_relative_to(folder.resolve()):
            (folder / stale).unlink(missing_ok=True)
    for name, data in ({_RECORD: json_bytes(list(outputs))} | outputs).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    terminal = Terminal()
    terminal.results(results)
    terminal.say(f"\nReport: {folder.absolute() / 'report.html'}")
