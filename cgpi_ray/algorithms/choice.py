"""From the algorithm that a user names, or that a study has stored, to its code."""

import inspect
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from cgpi_ray.algorithms.base import POLICY, Algorithm, BasicSettings
from cgpi_ray.algorithms.constrained import ConstrainedUSFA
from cgpi_ray.algorithms.external import External
from cgpi_ray.algorithms.learned_features import LearnedFeatureUSFA
from cgpi_ray.algorithms.networks.kinds import (
    LEARNED,
    MLP,
    OWN,
    Network,
    NetworkKind,
    configured,
    learns_features,
    name_of,
)
from cgpi_ray.algorithms.spec import AgentSpec
from cgpi_ray.algorithms.usfa import USFA
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.settings.hyperparameters import AlgorithmSettings, Hyperparameters
from cgpi_ray.usercode.identity.reach import Identity, identify
from cgpi_ray.usercode.lookup import find

AlgorithmCode = type[Algorithm] | External

BUILT_IN: dict[str, type[Algorithm]] = {"usfa": USFA, "constrained-usfa": ConstrainedUSFA}
_FRAMEWORK = {*ConstrainedUSFA.__mro__, *Hyperparameters.__mro__, LearnedFeatureUSFA, BasicSettings}


def find_algorithm(given: Any, also: Iterable[str] = ()) -> AlgorithmCode:
    """From a built-in name, a class, an `External`, or the `module:name` of either. An error `also` suggests others."""
    if isinstance(given, str) and ":" not in given:
        if (name := given.strip().lower().replace("_", "-")) not in BUILT_IN:
            raise unknown("algorithm", given, dict.fromkeys([*BUILT_IN, *also, "module:name"]))
        return BUILT_IN[name]
    code = find(given, "algorithm") if isinstance(given, str) else given
    if isinstance(code, External):
        code.setting_names()
    elif isinstance(code, type) and issubclass(code, Algorithm):
        _require_well_formed(code)
    else:
        raise UsageError(
            "an algorithm is a name, a subclass of cgpi_ray.USFA or cgpi_ray.Algorithm (the class, not an instance), "
            f"or cgpi_ray.External(function); got {code!r:.80}"
        )
    return code


def built_in_algorithm(name: Any) -> type[Algorithm]:
    """For a name that a study has stored, which must not lead to any other code."""
    if name not in list(BUILT_IN):
        raise UsageError(f"the study has the algorithm {name!r}, which this cgpi-ray lacks; upgrade cgpi-ray")
    return BUILT_IN[name]


def _require_well_formed(code: type[Algorithm]) -> None:
    name = code.__name__
    if missing := sorted(code.__abstractmethods__):
        raise UsageError(f"the algorithm {name} must define {', '.join(missing)}")
    if code.overrides("__init__"):
        raise UsageError(
            f"the algorithm {name} defines __init__; make its parts in setup(self), and its settings in Settings"
        )
    base = Hyperparameters if issubclass(code, USFA) else AlgorithmSettings
    if not (isinstance(code.Settings, type) and issubclass(code.Settings, base)):
        parent = "USFA" if issubclass(code, USFA) else "Algorithm"
        raise UsageError(f"{name}.Settings must be a subclass of cgpi_ray.{parent}.Settings")
    for setting, field in code.Settings.model_fields.items():
        if field.is_required():
            raise UsageError(f"{name}.Settings must give {setting} a default")
    users = list(filter(_is_users, code.__mro__))
    own = {key: value for kind in users for key, value in vars(kind).items()}
    methods = {key for kind in code.__mro__ if not _is_users(kind) for key in vars(kind) if not key.startswith("_")}
    for key, value in own.items():
        if (
            key in methods
            and inspect.isfunction(getattr(USFA if issubclass(code, USFA) else Algorithm, key, None))
            and not callable(value)
        ):
            raise UsageError(f"{name}.{key} is a method; define it with def, or set a default in {name}.Settings")
        if (
            key in code.Settings.model_fields
            and key not in methods
            and not callable(value)
            and not hasattr(value, "__get__")
        ):
            raise UsageError(
                f"{name}.{key} is a setting; give its default in {name}.Settings, as `{key}: TYPE = {value!r}`"
            )
    if issubclass(code, USFA) and code.method == POLICY:
        raise UsageError(f"{name}.method cannot be {POLICY!r}, as a USFA gives ψ; choose one such as 'GPI-T'")
    functions = {key: value for key, value in own.items() if inspect.isfunction(value)}
    called = {each for function in functions.values() for each in _names_in(function.__code__)}
    for unused in sorted(functions.keys() - methods - called):
        # It would be ignored in silence, and the plain algorithm reported under the user's name.
        if close := get_close_matches(unused, methods - own.keys(), n=1, cutoff=0.78):
            raise UsageError(f"nothing calls {name}.{unused}; did you mean to override {close[0]}?")


def _is_users(kind: type) -> bool:
    return kind not in _FRAMEWORK


def _names_in(code: Any) -> set[str]:
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if inspect.iscode(each)))


def is_built_in(code: AlgorithmCode) -> bool:
    return code is LearnedFeatureUSFA or any(code is each for each in BUILT_IN.values())


def algorithm_name(code: AlgorithmCode) -> str:
    return next((name for name, kind in BUILT_IN.items() if kind is code), None) or name_of(_root(code))


def _root(code: AlgorithmCode) -> Any:
    return code.train if isinstance(code, External) else code


def algorithm_identity(code: AlgorithmCode) -> Identity:
    return identify({"its code": _root(code)})


def users_algorithm_kind(code: AlgorithmCode) -> dict[str, Any]:
    """What its runs are filed under."""
    kind = {"name": algorithm_name(code), "code": algorithm_identity(code).key}
    return kind | ({"external": True} if isinstance(code, External) else {})


def fitted(code: AlgorithmCode, env: EnvInfo) -> AlgorithmCode:
    """The algorithm as it runs on this environment. Where that has no φ, the paper's USFA learns its features."""
    code = LearnedFeatureUSFA if code is USFA and not env.gives_features else code
    if (isinstance(code, type) and issubclass(code, LearnedFeatureUSFA)) != env.gives_features:
        return code
    if env.gives_features:
        raise UsageError(f"env {env.name} gives φ, so {algorithm_name(code)} must be a cgpi_ray.USFA, which uses it")
    raise UsageError(
        f"env {env.name} has no φ, so {algorithm_name(code)} cannot run on it; subclass cgpi_ray.LearnedFeatureUSFA"
    )


def network_kind(code: AlgorithmCode, env: EnvInfo, network: Network | None) -> NetworkKind:
    """A user's network has no hash of its code yet, which only a study needs."""
    if not env.gives_features:
        if network:
            raise UsageError(f"env {env.name} has no φ, so it needs the built-in network that learns features")
        return {"name": LEARNED}
    if isinstance(code, External) or code.overrides("build_network"):
        return OWN
    return {"name": name_of(network), "code": ""} if network else MLP


def default_settings(code: type[Algorithm], env: EnvInfo) -> Any:
    """The paper's choice for the environment, except where the algorithm has declared a default of its own."""
    own = [kind for kind in code.Settings.__mro__ if kind not in _FRAMEWORK]
    declared = {name for kind in own for name in inspect.get_annotations(kind)}
    inherited = (
        Hyperparameters.model_fields if issubclass(code, USFA) else {"gamma"} & code.Settings.model_fields.keys()
    )
    settings = code.Settings.checked(
        **{name: getattr(env.defaults, name) for name in inherited if name not in declared}
    )
    try:
        is_plain = code.Settings.model_validate_json(settings.model_dump_json()) == settings.changed({})
    except ValueError:
        is_plain = False
    if not is_plain:
        raise UsageError(f"{code.__name__}.Settings must hold only numbers, text, booleans, None and tuples of them")
    return settings


def require_applicable(code: AlgorithmCode, kind: NetworkKind, values: Mapping[str, Any]) -> None:
    if isinstance(code, External) or not issubclass(code, USFA):
        return
    if isinstance(kind, dict) and not learns_features(kind) and "hidden" in values:
        raise UsageError("hidden sizes the built-in network; give yours its own setting, as in network.width")
    if values.get("constraint") and learns_features(kind):
        raise UsageError("constraint needs an environment that gives φ; with learned features the bounds are heuristic")
    if values.get("constraint") and not (code.forks or code is USFA):
        raise UsageError(f"for constraint, {code.__name__} must be a subclass of cgpi_ray.ConstrainedUSFA")


def agent_spec(
    code: type[Algorithm] | None,
    kind: NetworkKind,
    network: Network | None,
    settings: Mapping[str, Any],
    sources: Any,
) -> AgentSpec:
    """From what a run stores. Without `code`, it is that form of the paper's USFA which its settings call for."""
    if code is None or code.is_papers():
        code = LearnedFeatureUSFA if learns_features(kind) else ConstrainedUSFA if settings["constraint"] else USFA
    checked: Any = code.Settings.checked(**settings)
    return AgentSpec(code, checked, np.array(sources, float), configured(kind, network, checked))
