"""A sweep's environments, algorithms, network and methods on their way to the workers."""

import os
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from cgpi_ray.algorithms.choice import AlgorithmCode, agent_spec, is_built_in
from cgpi_ray.algorithms.external import External
from cgpi_ray.algorithms.networks.kinds import Network
from cgpi_ray.algorithms.spec import AgentSpec
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.errors import UsageError
from cgpi_ray.evaluation.methods import Method
from cgpi_ray.study.provenance import CODE, software
from cgpi_ray.study.runs.run import Run
from cgpi_ray.usercode.archive import SourceArchive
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
            f"the environment or other code of yours cannot be loaded ({error!r}); it may need a package, or `files=`"
        ) from None


class UserCode(NamedTuple):
    """The code that work on one environment needs."""

    env: EnvInfo
    network: Network | None
    methods: Mapping[str, Method]
    """Those beside the six."""
    algorithms: Mapping[str, AlgorithmCode]

    @property
    def is_ours(self) -> bool:
        has_rules = any(method.rule for method in self.methods.values())
        return self.env.is_ours and not (self.network or has_rules) and all(map(is_built_in, self.algorithms.values()))

    def agent_spec(self, algorithm: str, run: Run) -> AgentSpec:
        code = self.algorithms[algorithm]
        assert not isinstance(code, External)
        return agent_spec(code, run.network, self.network, run.hyperparameters, run.sources)


class CodeBundle:
    """The user's code as workers get it, once a sweep. Its pickles go only to its own workers, and are never stored."""

    def __init__(
        self,
        user_codes: Mapping[str, UserCode],
        variables: Iterable[tuple[Variable, Content]] = (),
        files: Sequence[Path] = (),
    ) -> None:
        """`user_codes` holds one for each environment."""
        self._package, self._is_ours = software()[CODE], all(user_code.is_ours for user_code in user_codes.values())
        self._fingerprints = {name: user_code.env.definition["fingerprint"] for name, user_code in user_codes.items()}
        self._pickles = {name: _pickled(user_code) for name, user_code in user_codes.items()}
        self._assignments = assignments_of(variables)
        self._archive = SourceArchive(files, with_code=not self._is_ours)
        self._folder: Path | None = None
        self._checked: set[str] = set()
        self.file_watch = FileWatch()
        self.originals = user_codes
        """For the driver alone. Unpickling a script's class in its own process would rewrite that class."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"originals": {}}

    @_blaming_the_worker()
    def install(self) -> None:
        """Gives this worker's process the user's code, data and variables as they were at launch."""
        folder = self._folder or self._archive.install()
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
    def open(self, env_name: str) -> UserCode:
        """Refuses to let another version's results be filed under this one's key."""
        if software()[CODE] != self._package:
            raise UnfitWorkerError("cgpi_ray's own code differs from the driver's; on a cluster, run `ray up` again")
        with only_importing():
            user_code: UserCode = pickle.loads(self._pickles[env_name])
        if env_name not in self._checked and user_code.env.fingerprint() != self._fingerprints[env_name]:
            raise UnfitWorkerError(
                f"env {user_code.env.name} behaves differently there; compare versions with `cgpi doctor`"
            )
        self._checked.add(env_name)
        return user_code


def _pickled(user_code: UserCode) -> bytes:
    for name, part in (
        (f"env {user_code.env.name}", user_code.env),
        ("the network", user_code.network),
        ("a method", user_code.methods),
        *((f"algorithm {name}", code) for name, code in user_code.algorithms.items()),
    ):
        try:
            cloudpickle.dumps(part)
        except Exception as error:
            raise UsageError(f"{name} cannot be sent to workers ({error}); create that object inside it") from None
    return cloudpickle.dumps(user_code)
