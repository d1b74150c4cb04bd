"""`Variant`, and the table of algorithms that a sweep's `algorithms` names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cgpi_ray.errors import UsageError
from cgpi_ray.paths import metric_name
from cgpi_ray.settings.space import require_space
from cgpi_ray.usercode.lookup import find

_MAX_NAME, _MAX_ALGORITHMS = 80, 32


@dataclass(frozen=True)
class Variant:
    """An algorithm with a search space of its own. Its axes replace those of the sweep's `space` with the same name."""

    algorithm: Any
    space: Mapping[str, Any] = field(default_factory=dict)

    def without(self, axes: Iterable[str]) -> "Variant":
        return replace(self, space={name: axis for name, axis in self.space.items() if name not in axes})


def chosen_variants(given: Any, known: Mapping[str, Variant] | None = None) -> dict[str, Variant]:
    """By name, in the order given, each with its algorithm's code. `known` are further names that may be given."""
    from cgpi_ray.algorithms.choice import algorithm_name, find_algorithm  # loads Numba

    variants: dict[str, Variant] = {}
    for name, item in given.items() if isinstance(given, Mapping) else ((None, item) for item in _listed(given)):
        if isinstance(item, str) and item.strip() in (known or {}):
            name, item = item.strip(), (known or {})[item.strip()]
        elif isinstance(item, str) and ":" in item:
            name, item = item.strip().rpartition(":")[2] if name is None else name, find(item, "algorithm")
        variant = item if isinstance(item, Variant) else Variant(item)
        code = find_algorithm(variant.algorithm, also=known or {})
        name = " ".join(str(algorithm_name(code) if name is None else name).split())
        if not 0 < len(name) <= _MAX_NAME:
            raise UsageError(f"an algorithm's name must have 1 to {_MAX_NAME} characters; got {name!r}")
        if metric_name(name) in map(metric_name, variants):
            raise UsageError(f"two algorithms are named {name}; name them, as in algorithms={{'mine': Mine}}")
        variants[name] = Variant(code, require_space(variant.space))
    if not 0 < len(variants) <= _MAX_ALGORITHMS:
        raise UsageError(f"algorithms must name from 1 to {_MAX_ALGORITHMS} algorithms; got {len(variants)}")
    return variants


def _listed(given: Any) -> list[Any]:
    if isinstance(given, str):
        return [name for name in given.split(",") if name.strip()]
    if isinstance(given, set | frozenset):
        raise UsageError("algorithms is a set, which has no order; give a list, or a dict that names each")
    return list(given) if isinstance(given, Iterable) else [given]
