"""An environment, network and methods on their way to the workers, with the user's code as it was at launch."""

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import cloudpickle

from cgpi_ray.envs.environment import Environment
from cgpi_ray.settings.errors import UsageError
from cgpi_ray.settings.lookup import is_installed, only_importing
from cgpi_ray.study.origin import CODE, software
from cgpi_ray.transfer.methods import Method
from cgpi_ray.usfa.networks import Network

MAX_BYTES = 100_000_000


class UnfitWorkerError(RuntimeError):
    """A worker cannot compute what the driver asked for, whatever the configuration."""


@contextmanager
def _blaming_the_worker() -> Iterator[None]:
    """The same steps have already worked on the driver."""
    try:
        yield
    except UnfitWorkerError:
        raise
    except Exception as error:
        raise UnfitWorkerError(
            f"the environment cannot be made ({error!r}); it may need a package, or `files=`"
        ) from None


class Kit(NamedTuple):
    env: Environment
    network: Network | None
    methods: Mapping[str, Method]
    """Those beside the six."""

    @property
    def is_ours(self) -> bool:
        return self.env.is_ours and not self.network and not any(method.rule for method in self.methods.values())


class Shipment:
    """The pickle only crosses Ray, from the driver to its own workers. It is never stored."""

    def __init__(self, kit: Kit, files: Sequence[Path] = ()) -> None:
        self._fingerprint, self._package = kit.env.definition["fingerprint"], software()[CODE]
        for name, part in ((f"env {kit.env.name}", kit.env), ("the network", kit.network), ("a method", kit.methods)):
            try:
                cloudpickle.dumps(part)
            except Exception as error:
                raise UsageError(f"{name} cannot be sent to workers ({error}); create that object inside it") from None
        self._pickle = cloudpickle.dumps(kit)
        self._cwd, self._data = Path.cwd(), [path for name in files for path in _files_at(name)]
        code = {} if kit.is_ours else dict(_users_code())
        self._roots = list(dict.fromkeys(code.values()))
        if (size := sum(path.stat().st_size for path in [*code, *self._data])) > MAX_BYTES:
            raise UsageError(
                f"your code and `files` come to {size / 1e6:,.0f} MB and the limit is {MAX_BYTES / 1e6:.0f}; "
                "put large data on the workers"
            )
        self._files = {path: path.read_bytes() for path in sorted([*code, *self._data])}
        self._key = hashlib.sha256(cloudpickle.dumps((self._cwd, self._files))).hexdigest()[:16]

    @_blaming_the_worker()
    def install(self) -> None:
        """Makes this worker import the launch-time code, and find the data files where the driver does."""
        mirror = Path.home() / ".cache/cgpi-ray/code" / self._key

        def mirrored(path: Path, root: Path = mirror) -> Path:
            return root / path.relative_to(path.anchor)

        if self._files and not mirror.exists():
            mirror.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            partial = Path(tempfile.mkdtemp(dir=mirror.parent))
            mirrored(self._cwd, partial).mkdir(parents=True, exist_ok=True)
            for path, content in self._files.items():
                mirrored(path, partial).parent.mkdir(parents=True, exist_ok=True)
                mirrored(path, partial).write_bytes(content)
            with suppress(OSError):  # another worker was quicker
                partial.rename(mirror)
            shutil.rmtree(partial, ignore_errors=True)
        # Code often opens files beside itself. Where this machine has the originals, they show through.
        for folder in {parent for path in self._files for parent in path.parents[:2]}:
            for original in folder.iterdir() if os.access(folder, os.R_OK) else ():
                if original.name != "__pycache__":
                    with suppress(FileExistsError):
                        mirrored(original).symlink_to(original)
        sys.path[:0] = [root for root in map(str, map(mirrored, self._roots)) if root not in sys.path]
        if self._cwd.is_dir() and all(path.exists() for path in self._data):
            os.chdir(self._cwd)
        elif self._files:
            os.chdir(mirrored(self._cwd))

    @_blaming_the_worker()
    def open(self) -> Kit:
        """Refuses to let another version's results be filed under this one's key."""
        if software()[CODE] != self._package:
            raise UnfitWorkerError("cgpi_ray's own code differs from the driver's; on a cluster, run `ray up` again")
        with only_importing():
            kit: Kit = cloudpickle.loads(self._pickle)
        if kit.env.fingerprint() != self._fingerprint:
            raise UnfitWorkerError(f"env {kit.env.name} behaves differently there; compare versions with `cgpi doctor`")
        return kit


def _files_at(name: Path) -> list[Path]:
    path = Path(os.path.normpath(name.expanduser().absolute()))
    if not path.exists():
        raise UsageError(f"files lists {name}, which does not exist")
    return [each for each in path.rglob("*") if each.is_file()] if path.is_dir() else [path]


def _users_code() -> Iterator[tuple[Path, Path]]:
    """Each Python file that no installer put here, with the folder that it is imported from."""
    lone_modules = set()
    for name, module in list(sys.modules.items()):
        attributes = getattr(module, "__dict__", {})
        if "." in name or name == "cgpi_ray":
            continue
        for place in attributes.get("__path__") or [attributes.get("__file__")]:
            if (
                not isinstance(place, str)
                or is_installed(place)
                or not (path := Path(os.path.normpath(Path(place).absolute()))).exists()
            ):
                continue
            if path.is_dir():
                yield from ((file, path.parent) for file in path.rglob("*.py") if file.is_file())
            else:
                lone_modules.add(path.parent)
    lone_modules &= {Path(entry).absolute() for entry in sys.path} | {Path(entry).resolve() for entry in sys.path}
    # Their neighbours may be imported later, inside a function.
    yield from ((file, folder) for folder in sorted(lone_modules) for file in folder.glob("*.py") if file.is_file())
