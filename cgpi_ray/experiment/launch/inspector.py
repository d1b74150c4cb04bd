"""Looks at a launch's environments and other code, for the study to compare with those that it has stored."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cgpi_ray.algorithms.choice import AlgorithmCode, algorithm_identity, is_built_in, users_algorithm_kind
from cgpi_ray.algorithms.networks.kinds import Network, network_identity, users_kind
from cgpi_ray.envs.factory import EnvFactory
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.spec import EnvLike
from cgpi_ray.evaluation.methods import Method
from cgpi_ray.experiment.launch.bundle import CodeBundle, UserCode
from cgpi_ray.experiment.launch.preflight import Samples, preflight
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.records import Subject
from cgpi_ray.usercode.filehashes import file_digest
from cgpi_ray.usercode.filewatch import FileWatch
from cgpi_ray.usercode.identity.reach import Identity, identify
from cgpi_ray.usercode.library import RELEASED, library_digest
from cgpi_ray.usercode.patches import require_unpatched
from cgpi_ray.usercode.portable import portable_name


class Inspector:
    """The reader of each piece of the user's code, before that code has run. Use it inside `running_users_code`."""

    def __init__(
        self,
        network: Network | None,
        methods: Mapping[str, Method],
        algorithms: Mapping[str, AlgorithmCode],
        files: Sequence[Path] = (),
    ) -> None:
        require_unpatched()
        self._network, self._methods, self._algorithms, self._files = network, methods, algorithms, files
        self._users = {name: algorithm_identity(code) for name, code in algorithms.items() if not is_built_in(code)}
        self._network_identity = network and network_identity(network)
        self._rules = {name: identify({"its code": method.rule}) for name, method in methods.items() if method.rule}
        self._watches: dict[int, FileWatch] = {}
        self._identities = [*filter(None, [self._network_identity]), *self._users.values(), *self._rules.values()]

    def environment(self, given: EnvLike) -> EnvInfo:
        watch = FileWatch()
        if identify(EnvFactory(given).code).is_plain:
            env = EnvInfo(given)
        else:
            with watch.watching():
                env = EnvInfo(given)
        self._watches[id(env)] = watch
        return env

    def subjects(self, envs: Mapping[str, EnvInfo], arms: Iterable[Arm]) -> list[Subject]:
        """The environments in their order, then the network, the algorithms and the methods, which it tries out."""
        samples = Samples()
        for arm in arms:
            preflight(self._user_code(envs[arm.name]), arm, samples)
        subjects = [self._env_subject(name, env) for name, env in envs.items()]
        if self._network and (own := self._network_identity):
            kind = users_kind(self._network)
            subjects.append(Subject("network", "network", kind, own.parts, _hashes(own), samples=samples.network))
        subjects += [
            Subject("algorithm", name, users_algorithm_kind(self._algorithms[name]), own.parts, _hashes(own))
            for name, own in self._users.items()
        ]
        return subjects + [
            Subject("method", name, {"code": own.key}, own.parts, _hashes(own), samples=samples.methods[name])
            for name, own in self._rules.items()
        ]

    def _env_subject(self, name: str, env: EnvInfo) -> Subject:
        identity, use = identify(env.make.code), self._watches[id(env)].use()
        self._identities.append(identity)
        definition: dict[str, Any] = env.definition | ({} if identity.is_plain else {"code": identity.key})
        if library_digest() != RELEASED:
            definition["cgpi_ray"] = library_digest()
        parts = identity.parts | {"cgpi_ray's own code": definition.get("cgpi_ray", "as released")}
        listed = [] if identity.is_plain and not (self._network or self._users) else self._files
        named = {file: digest for file, digest in _hashes(identity, listed).items() if file not in use.written}
        return Subject(
            "env",
            name,
            definition,
            parts,
            named,
            use.for_training,
            repeats=lambda episode: env.episode_digest(episode.task, episode.actions) == episode.digest,
        )

    def bundle(self, envs: Mapping[str, EnvInfo]) -> CodeBundle:
        variables = [variable for identity in self._identities for variable in identity.variables]
        return CodeBundle({name: self._user_code(env) for name, env in envs.items()}, variables, self._files)

    def _user_code(self, env: EnvInfo) -> UserCode:
        return UserCode(env, self._network, self._methods, self._algorithms)


def _hashes(identity: Identity, listed: Iterable[Path] = ()) -> dict[str, str]:
    paths = [*identity.named_files, *(path.expanduser() for path in listed)]
    return {portable_name(path): file_digest(path) for path in paths}
