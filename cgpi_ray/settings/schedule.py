"""The steps at which a run is measured and kept. They ignore the budget, so a longer run extends a shorter one."""

from collections.abc import Iterator


def curve_steps(until: int) -> list[int]:
    """Where the source return is measured on the way to `until`, and `until` itself."""
    return [*_scheduled(until), until]


def next_measured(step: int) -> int:
    """The first scheduled step from here on. Before the schedule begins, the step itself."""
    return step if step < 2_000 else next(each for each in _scheduled(step + 20_000) if each >= step)


def _scheduled(before: int) -> Iterator[int]:
    for first, last, stride in ((2_000, 20_000, 2_000), (20_000, 100_000, 5_000), (100_000, before, 10_000)):
        yield from range(first, min(last, before), stride)


def keeps_weights(step: int) -> bool:
    """Besides these steps, weights are kept wherever a request stops."""
    return step % (10_000 if step < 100_000 else 50_000) == 0


def averaged_steps(until: int) -> list[int]:
    """The last three steps with weights in a run's second half. CGPI-blend averages their ψ with the final one."""
    return [step for step in _scheduled(until) if keeps_weights(step) and 2 * step > until][-3:]


def transfer_steps(until: int) -> list[int]:
    """A few earlier steps with weights, evenly spread, at which a reported agent also plays the targets."""
    kept, count = [step for step in _scheduled(until) if keeps_weights(step)], min(max(until // 100_000, 3), 9)
    wished = (until * part / (count + 1) for part in range(1, count + 1) if kept)
    return sorted({min(kept, key=lambda step: abs(step - wish)) for wish in wished})
