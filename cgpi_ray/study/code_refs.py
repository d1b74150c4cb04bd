"""Where a request's own code is, by `module:name`. It is no part of any key, so code may move."""

import json
from collections.abc import Callable, Mapping
from typing import Any, Self

import gymnasium
from pydantic import Field

from cgpi_ray.algorithms.base import Algorithm
from cgpi_ray.algorithms.choice import AlgorithmCode, built_in_algorithm, find_algorithm, is_built_in
from cgpi_ray.algorithms.external import External
from cgpi_ray.algorithms.networks.kinds import Network, NetworkKind, is_users, users_network
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.names import named
from cgpi_ray.envs.spec import Env
from cgpi_ray.errors import UsageError
from cgpi_ray.evaluation.choice import Rule
from cgpi_ray.evaluation.methods import BUILT_IN_METHODS, Method
from cgpi_ray.settings.base import Settings
from cgpi_ray.study.arm import AlgorithmRecord
from cgpi_ray.study.records import measured_differences
from cgpi_ray.study.runs.run import is_external
from cgpi_ray.usercode.lookup import (
    add_script_folder,
    find,
    find_stored,
    load,
    reference_of,
    script_folder,
    script_module,
)

_SELF_REGISTERING = ("cgpi_ray", "gymnasium", "mo_gymnasium")


class CodeRefs(Settings):
    folder: str = ""
    """The script's, within the one that it ran in."""
    envs: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """By environment: `at`, and the `settings` and `axes` to apply to what is there."""
    network: str | None = None
    methods: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """By name: `at` and `settings`."""
    algorithms: dict[str, str | None] = Field(default_factory=dict)
    """By name: the user's class, or the function of an External."""

    @classmethod
    def of(
        cls,
        envs: Mapping[str, tuple[Any, dict[str, Any]]],
        network: Network | None,
        methods: Mapping[str, Method],
        algorithms: Mapping[str, AlgorithmCode],
    ) -> Self:
        """`envs` holds each environment as the user gave it, and its values on the env axes."""
        return cls(
            folder=script_folder(),
            envs={name: _env_place(given) | {"axes": axes} for name, (given, axes) in envs.items()},
            network=network and reference_of(network),
            methods=method_places(methods),
            algorithms={
                name: reference_of(code.train if isinstance(code, External) else code)
                for name, code in algorithms.items()
                if not is_built_in(code)
            },
        )

    def _find(self, reference: str | None, kind: str, hint: str, base: type | None = None) -> Any:
        add_script_folder(self.folder)
        return find_stored(reference, kind, hint, base)

    def environment(
        self, name: str, definition: dict[str, Any], given: str | None, make: Callable[[Env], EnvInfo] = EnvInfo
    ) -> EnvInfo:
        """`given` says where it is now. It may be a whole `Env`, or only what the stored settings apply to."""
        place, hint = self.envs.get(name, {"at": name}), "give --env MODULE:NAME"
        add_script_folder(self.folder)
        is_whole = given and isinstance(named(given), Env)
        settings = ({} if is_whole else place.get("settings", {})) | place.get("axes", {})
        if "features" in settings:
            settings["features"] = self._find(settings["features"], "features function", hint)
        env = make(Env(given or self._env(place["at"], hint), **settings))
        if measured_differences(env.definition, definition):
            raise UsageError(f"env {env.name} no longer behaves as it did when these agents were trained")
        return env

    def _env(self, at: str | None, hint: str) -> Any:
        module, _, name = (at or "").strip().rpartition(":")
        if at and not (module and hasattr(load(module, f"env {at}"), name)):
            return at  # a Gymnasium id
        return self._find(at, "environment", hint, gymnasium.Env)

    def network_of(self, kind: NetworkKind, given: Network | str | None, hint: str) -> Network | None:
        if not is_users(kind):
            return None
        from torch.nn import Module

        add_script_folder(self.folder)
        return users_network(given) or self._find(self.network, "network", hint, Module)

    def algorithm_of(self, record: AlgorithmRecord, given: Any, hint: str) -> AlgorithmCode:
        """`given` is its code, or the `module:name` of that, if it is no longer where the sweep found it."""
        if not is_users(record.kind):
            return built_in_algorithm(record.kind)
        add_script_folder(self.folder)
        if isinstance(given, str):
            given = find(given, "algorithm")
        code = given or self._find(self.algorithms.get(record.name), f"algorithm {record.name}", hint, Algorithm)
        return find_algorithm(External(code) if is_external(record.kind) and not isinstance(code, External) else code)

    def method(self, name: str) -> Method:
        if name in BUILT_IN_METHODS:
            return BUILT_IN_METHODS[name]
        place = self.methods[name]
        rule = self._find(place["at"], f"method {name}", "list the methods with --methods MODULE:NAME")
        return Method(sources=True, target=True, rule=Rule(rule, **place["settings"]) if place["settings"] else rule)


def method_places(methods: Mapping[str, Method]) -> dict[str, dict[str, Any]]:
    rules = {name: method.rule for name, method in methods.items() if method.rule}
    return {
        name: {"at": reference_of(rule.func), "settings": rule.keywords}
        if isinstance(rule, Rule)
        else {"at": reference_of(rule), "settings": {}}
        for name, rule in rules.items()
    }


def _env_place(given: Any) -> dict[str, Any]:
    if isinstance(given, Env) and (at := reference_of(given)):
        return {"at": at}
    described = Env(given)
    settings = described.settings | described.arguments
    if callable(settings.get("features")):
        settings["features"] = reference_of(settings["features"])
    try:
        settings = json.loads(json.dumps(settings, default=_listed))
    except (TypeError, AttributeError):
        return {"at": None}
    return {
        "at": _id_place(described.env.strip()) if isinstance(described.env, str) else reference_of(described.env),
        "settings": settings,
    }


def _listed(value: Any) -> Any:
    return [value.low, value.high] if isinstance(value, gymnasium.spaces.Box) else value.tolist()


def _id_place(name: str) -> str:
    """Whatever registered an id, importing the script does it again."""
    entry = gymnasium.registry[name].entry_point if name in gymnasium.registry else "cgpi_ray"
    home = entry if isinstance(entry, str) else getattr(entry, "__module__", "")
    return name if home.startswith(_SELF_REGISTERING) else f"{script_module()}:{name}"
