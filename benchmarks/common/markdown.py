"""Tables and figures as Markdown."""

from collections.abc import Sequence
from statistics import median


def table(title: str, columns: str, rows: Sequence[Sequence[object]]) -> list[str]:
    """Nothing, if there are no rows."""
    head = columns.split(" | ")
    lines = [f"| {' | '.join(map(str, row))} |" for row in [head, ["---"] * len(head), *rows]]
    return [f"## {title}", "", *lines, ""] if rows else []


def spread(values: Sequence[float], form: str) -> str:
    if len(values) == 1:
        return f"{values[0]:{form}}"
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f}"
