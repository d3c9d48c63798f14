"""Prints the GPU cost model's results as Markdown, from what count_exchanges printed."""

import argparse
import json
from itertools import groupby
from pathlib import Path

from benchmarks.common.markdown import table
from benchmarks.common.step_work import StepWork
from benchmarks.scaling.gpu_model import (
    LINKS_IN_A_HOST,
    HostCosts,
    Setup,
    Terms,
    step_stages,
    step_terms,
)


def microseconds(terms: Terms) -> float:
    return 1e6 * sum(terms.values())


def limit(terms: Terms) -> str:
    largest = max(terms, key=lambda name: terms[name])
    return f"{largest} {terms[largest] / sum(terms.values()):.0%}"


def batch_of(setup: Setup) -> str:
    rows = setup.work.rows
    return f"{rows / setup.replicas:,.0f} a GPU" if setup.grows else f"{rows:,.0f}"


def families(setups: list[Setup]) -> list[tuple[str, Setup, list[Setup]]]:
    """For each workload and batch size: its name, its set-up on one GPU, and those on several."""
    groups = groupby(setups, lambda setup: f"{setup.workload}, {batch_of(setup)}")
    return [(name, alone, several) for name, (alone, *several) in groups]


def summary(setups: list[Setup]) -> list[str]:
    rows = []
    for name, alone, several in families(setups):
        for link in LINKS_IN_A_HOST:
            one = step_terms(alone, link)
            row = [name, link, f"{microseconds(one):.0f}", limit(one)]
            for sharded in (False, True):
                placed = [setup for setup in several if setup.sharded == sharded]
                steps = [step_terms(setup, link) for setup in placed]
                gains = [
                    f"{microseconds(one) / microseconds(step):.2f}{'†' if setup.chosen else ''}"
                    for setup, step in zip(placed, steps, strict=True)
                ]
                row += [", ".join(gains), limit(steps[-1])]
            rows.append(row)
    title = "A model, not a measurement: speed-ups on 2, 4 and 8 H100s († is chosen by default)"
    columns = "workload, batch | link | µs on one | limit | mirrored | limit on 8 | sharded"
    return table(title, f"{columns} | limit on 8", rows)


def details(setups: list[Setup]) -> list[str]:
    rows = []
    for name, alone, several in families(setups):
        for link in LINKS_IN_A_HOST:
            for setup in [alone, *several]:
                terms = step_terms(setup, link)
                parts = sorted(terms.items(), key=lambda term: -term[1])
                rows.append(
                    [
                        name,
                        link,
                        f"{setup.replicas} {'sharded' if setup.sharded else 'mirrored'}",
                        f"{sum(setup.exchanged.values()) / 1e6:.2f}",
                        f"{microseconds(terms):.0f}",
                        f"{microseconds(step_terms(alone, link)) / microseconds(terms):.2f}",
                        ", ".join(f"{part} {1e6 * time:.0f}" for part, time in parts if time),
                    ]
                )
    columns = "workload, batch | link | GPUs | MB exchanged | µs | speed-up | µs, largest first"
    return table("A model, not a measurement: a step's terms on H100s", columns, rows)


def epochs(setups: list[Setup], host: HostCosts, epoch_rows: float) -> list[str]:
    def seconds(setup: Setup, streamed: bool) -> Terms:
        steps = epoch_rows / setup.work.rows
        return {name: steps * time for name, time in step_stages(setup, host, streamed).items()}

    def outcome(alone: Setup, setup: Setup, streamed: bool) -> list[str]:
        stages = seconds(setup, streamed)
        speedup = max(seconds(alone, streamed).values()) / max(stages.values())
        times = [f"{time:.1f}" for time in stages.values() if time]
        return [*times, f"{speedup / setup.replicas:.0%}"]

    rows = [
        [name, setup.replicas, *outcome(alone, setup, True), *outcome(alone, setup, False)]
        for name, alone, several in families(setups)
        for setup in [alone, *(each for each in several if each.sharded)]
    ]
    title = f"A model, not a measurement: seconds for an epoch of {epoch_rows:,.0f} rows on H100s"
    columns = "workload, batch | GPUs | streamed: on the GPUs | loader | disk | efficiency"
    return table(title, f"{columns} | in memory: on the GPUs | loader | efficiency", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=Path)
    parser.add_argument("--details", action="store_true", help="every set-up's time and terms")
    parser.add_argument("--host", type=Path, help="what host_work printed, for a whole epoch")
    options = parser.parse_args()
    entries = json.loads(options.counts.read_text())
    setups = [Setup(**entry | {"work": StepWork.of(entry["work"])}) for entry in entries]
    if options.host:
        print("\n".join(epochs(setups, json.loads(options.host.read_text()), 1e9)))
    else:
        print("\n".join((details if options.details else summary)(setups)))


if __name__ == "__main__":
    main()
