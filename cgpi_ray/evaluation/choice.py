"""From the methods that a user names to a table of them."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from cgpi_ray.algorithms.base import POLICY
from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.evaluation.methods import BUILT_IN_METHODS, METHODS, PAPER_METHODS, RANDOM, REFERENCES, Method
from cgpi_ray.paths import metric_name
from cgpi_ray.settings.space import Space, grid, label
from cgpi_ray.usercode.lookup import find

Methods = str | Callable[..., Any] | Iterable[str | Callable[..., Any]] | Mapping[str, str | Callable[..., Any]]
"""Built-in names, functions or their `module:name`. In a mapping, the keys name the functions."""

_SPELLING = {name.lower(): name for name in BUILT_IN_METHODS}
_MAX_NAME, _MAX_METHODS = 80, 64


def chosen_methods(
    given: Methods, axes: Space | None = None, known: Mapping[str, Method] | None = None
) -> dict[str, Method]:
    """In the order given. A function appears once for each combination of the `axes` that it takes.

    `known` are further methods that may be given by name.
    """
    table: dict[str, Method] = {}
    used: set[str] = set()
    for name, method in _named(given, known or {}):
        own = {axis: values for axis, values in (axes or {}).items() if method.rule and _takes(method.rule, axis)}
        used |= own.keys()
        for settings in grid(own):
            variant = f"{name} {label(settings)}" if settings else name
            if variant in table and table[variant] != method:
                raise UsageError(f"two methods are named {variant}; name them, as in methods={{'mine': function}}")
            table[variant] = method._replace(rule=Rule(method.rule, **settings)) if settings and method.rule else method
    if unused := sorted((axes or {}).keys() - used):
        raise UsageError(f"method.{unused[0]} is not a keyword of any of your methods")
    if len(table) > _MAX_METHODS:
        raise UsageError(f"that is {len(table):,} methods and the limit is {_MAX_METHODS}")
    if len({metric_name(name) for name in table}) < len(table):
        raise UsageError(f"the methods' names must differ in letters or digits; got {', '.join(table)}")
    return table


class Rule(partial):
    """A user's function with the settings of its axes."""


def added_methods(chosen: Mapping[str, Method]) -> dict[str, Method]:
    """Those to report beside the six, which are always played because they set the scale. The order is fixed."""
    order = [*METHODS, POLICY, *sorted(chosen.keys() - BUILT_IN_METHODS.keys()), *REFERENCES]
    return {name: chosen[name] for name in order if name in chosen and name not in PAPER_METHODS}


def chosen_references(given: str | Iterable[str]) -> dict[str, Method]:
    names = [str(name).strip().lower().removesuffix("s") for name in _listed(given)]
    for name in names:
        if name not in REFERENCES:
            raise unknown("reference", name, REFERENCES)
    return {name: REFERENCES[name] for name in names}


def standard_methods(own_method: str) -> tuple[str, ...]:
    """Those that every agent of an algorithm plays, and that set the scale."""
    return (POLICY,) if own_method == POLICY else PAPER_METHODS


def applies(name: str, own_method: str) -> bool:
    """Whether an algorithm's agents can play this method. Most need ψ."""
    return name == RANDOM or (name == POLICY) == (own_method == POLICY)


def playable(
    given: Methods | None, known: Mapping[str, Method] | None = None, own_method: str = "GPI-T"
) -> dict[str, Method]:
    """For one agent on its own. The default is its standard methods."""
    table = chosen_methods(standard_methods(own_method) if given is None else given, known=known)
    for name in table:
        if not applies(name, own_method):
            has = "gives no ψ, so its method is 'policy'" if own_method == POLICY else "acts through ψ, as by GPI-T"
            raise UsageError(f"this agent cannot play {name}: it {has}")
    if not table:
        raise UsageError(f"methods is empty; choose from {', '.join(METHODS)}")
    if table.keys() & REFERENCES.keys() - {RANDOM}:
        raise UsageError("specialists are agents of their own; a sweep trains them with references=['specialist']")
    return table


def _listed(given: Any) -> list[Any]:
    if isinstance(given, str):
        return [name for name in given.split(",") if name.strip()]
    return list(given) if isinstance(given, Iterable) else [given]


def _named(given: Methods, known: Mapping[str, Method]) -> Iterator[tuple[str, Method]]:
    for name, item in given.items() if isinstance(given, Mapping) else ((None, item) for item in _listed(given)):
        if isinstance(item, str) and (text := item.strip()) in known:
            yield text, known[text]
        elif isinstance(item, str) and ":" not in item:
            if (built_in := _SPELLING.get(item.strip().lower())) is None:
                raise unknown("method", item, [*METHODS, RANDOM, *known, "module:function"])
            yield built_in, BUILT_IN_METHODS[built_in]
        else:
            rule = find(item, "method") if isinstance(item, str) else item
            if not callable(rule):
                raise UsageError(f"a method is a name or a function; got {rule!r}")
            own = item.rpartition(":")[2] if isinstance(item, str) else _name_of(rule)
            yield _checked_name(own if name is None else name), Method(sources=True, target=True, rule=rule)


def _name_of(rule: Callable[..., Any]) -> str:
    if isinstance(rule, partial):
        return f"{_name_of(rule.func)} {label(rule.keywords)}" if rule.keywords else _name_of(rule.func)
    return getattr(rule, "__name__", type(rule).__name__).strip("<>")


def _checked_name(given: Any) -> str:
    name = " ".join(str(given).split())
    if not 0 < len(name) <= _MAX_NAME or name.lower() in _SPELLING:
        raise UsageError(
            f"a method's name must have 1 to {_MAX_NAME} characters and not be a built-in one; got {given!r}. "
            "Name it as in methods={'mine': function}"
        )
    return name


def _takes(rule: Callable[..., Any], name: str) -> bool:
    parameters = list(inspect.signature(rule).parameters.values())[1:]
    return any(each.name == name or each.kind == each.VAR_KEYWORD for each in parameters)
