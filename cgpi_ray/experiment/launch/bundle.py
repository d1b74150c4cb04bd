"""A sweep's environments, network and methods on their way to the workers."""

import os
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from cgpi_ray.algorithms.networks.choice import Network
from cgpi_ray.envs.info import Environment
from cgpi_ray.errors import UsageError
from cgpi_ray.evaluation.methods import Method
from cgpi_ray.study.provenance import CODE, software
from cgpi_ray.usercode.archive import CodeBundle
from cgpi_ray.usercode.assignments import assign, assignments_of
from cgpi_ray.usercode.filewatch import FileWatch
from cgpi_ray.usercode.identity.content import Content
from cgpi_ray.usercode.identity.variables import Variable
from cgpi_ray.usercode.lookup import only_importing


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
    """It enters Ray's object store once a sweep. Its pickles go only to its own workers, and are never stored."""

    def __init__(
        self, kits: Mapping[str, Kit], variables: Iterable[tuple[Variable, Content]] = (), files: Sequence[Path] = ()
    ) -> None:
        """`kits` holds one for each problem."""
        self._package, self._is_ours = software()[CODE], all(kit.is_ours for kit in kits.values())
        self._fingerprints = {name: kit.env.definition["fingerprint"] for name, kit in kits.items()}
        self._pickles = {name: _pickled(kit) for name, kit in kits.items()}
        self._assignments = assignments_of(variables)
        self._bundle = CodeBundle(files, with_code=not self._is_ours)
        self._folder: Path | None = None
        self._checked: set[str] = set()
        self.file_watch = FileWatch()

    @_blaming_the_worker()
    def install(self) -> None:
        """Gives this worker's process the user's code, data and variables as they were at launch."""
        folder = self._folder or self._bundle.install()
        os.chdir(folder)  # for each trial, since Tune moves to a folder of that trial's
        if not self._folder:
            with only_importing():
                if unequal := assign(self._assignments):
                    raise UnfitWorkerError(
                        f"{unequal[0]} differs from the driver's and cannot be sent, being too large or no plain data; "
                        "create it inside your environment, or from constants and files alone"
                    )
            self._folder = folder

    def watching(self) -> AbstractContextManager[Any]:
        """The user's code runs inside this, so that `file_watch` sees what it reads."""
        return nullcontext() if self._is_ours else self.file_watch.watching()

    @_blaming_the_worker()
    def open(self, problem: str) -> Kit:
        """Refuses to let another version's results be filed under this one's key."""
        if software()[CODE] != self._package:
            raise UnfitWorkerError("cgpi_ray's own code differs from the driver's; on a cluster, run `ray up` again")
        with only_importing():
            kit: Kit = pickle.loads(self._pickles[problem])
        if problem not in self._checked and kit.env.fingerprint() != self._fingerprints[problem]:
            raise UnfitWorkerError(f"env {kit.env.name} behaves differently there; compare versions with `cgpi doctor`")
        self._checked.add(problem)
        return kit


def _pickled(kit: Kit) -> bytes:
    for name, part in ((f"env {kit.env.name}", kit.env), ("the network", kit.network), ("a method", kit.methods)):
        try:
            cloudpickle.dumps(part)
        except Exception as error:
            raise UsageError(f"{name} cannot be sent to workers ({error}); create that object inside it") from None
    return cloudpickle.dumps(kit)
