"""Takes measurements in turns, so that a machine whose speed drifts treats them all alike."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from benchmarks.common.processes import ContestantFailed


@contextmanager
def noting_failure(failures: list[str], who: str) -> Iterator[None]:
    """One contestant's failure must not cost the others their results."""
    try:
        yield
    except ContestantFailed as failure:
        failures.append(f"{who}: {failure}")


def interleave(
    title: str, turns: Mapping[str, Callable[[], None]], rounds: int, failures: list[str]
) -> set[str]:
    """Returns the names that got through every round. The order turns round each time."""
    names = list(turns)
    for _ in range(rounds):
        finished = []
        for name in names:
            with noting_failure(failures, f"{title}, {name}"):
                turns[name]()
                finished.append(name)
        names = finished[::-1]
    return set(names)
