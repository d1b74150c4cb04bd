import statistics
import time

ROUNDS = 5


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(*measurements):
    """Takes turns, so that a busy spell hits all sides alike. The first round only warms up."""
    rounds = [[measure() for measure in measurements] for _ in range(ROUNDS + 1)]
    return [statistics.median(values) for values in zip(*rounds[1:], strict=True)]


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))
