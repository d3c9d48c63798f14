"""Times a click log's way from TSV to an encoded matrix, beside pandas and scikit-learn. Prints
Markdown.

Usage: tables.py LOAD_BENCHMARK FOLDER
"""

import os
import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow
import pyarrow.csv

from benchmarks.common import processes
from benchmarks.common.command import NAME
from benchmarks.common.interleave import interleave
from benchmarks.common.markdown import megabytes, spread, table

ROWS, GROWTH, ROUNDS = 1_000_000, 10, 3
PEER = [sys.executable, str(Path(__file__).with_name("tables_peer.py"))]
PEERS = {"plain": "pandas and scikit-learn, as usually written", "tuned": "the same, tuned"}

# As in Criteo's logs: 13 counts, and 26 ids of 3 to ten million different values.
COUNTS = 13
ID_SIZES = np.geomspace(3, 1e7, 26)


def write_rows(path: Path, rows: int) -> None:
    """Every row is drawn anew, so a longer file has more different ids."""
    random = np.random.default_rng(0)
    digits = np.array([f"{byte:02x}" for byte in range(256)], "S2")
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as file:
        for _ in range(rows // ROWS):
            columns = [pyarrow.array((random.random(ROWS) < 0.25).astype(np.int8))]
            for i in range(COUNTS):
                counts = random.lognormal(i / 3, 1.5, ROWS).astype(np.int64)
                columns.append(pyarrow.array(counts, mask=random.random(ROWS) < i % 4 * 0.15))
            for i, size in enumerate(ID_SIZES):
                ranks = ((size + 1) ** random.random(ROWS)).astype(np.uint32)
                hashes = (ranks + np.uint32(i)) * np.uint32(2654435761)
                ids = digits[hashes.view(np.uint8)].view("S8")
                columns.append(pyarrow.array(ids, mask=random.random(ROWS) < (i % 5 == 0) * 0.3))
            names = [str(i) for i in range(len(columns))]
            pyarrow.csv.write_csv(pyarrow.table(columns, names), file, options)


def measure(program: str, folder: Path) -> int:
    small, large = folder / "small.tsv", folder / "large.tsv"
    write_rows(small, ROWS)
    write_rows(large, GROWTH * ROWS)
    os.sync()
    commands = {NAME: [program, str(small), "1"]}
    commands |= {title: [*PEER, str(small), way] for way, title in PEERS.items()}
    commands[f"{NAME}, {GROWTH} times the rows"] = [program, str(large), "1"]
    runs: dict[str, list[processes.Finished]] = {who: [] for who in commands}

    def take_turn(who: str) -> None:
        runs[who].append(processes.run(commands[who]))

    failures: list[str] = []
    finished = interleave(
        "tables", {who: partial(take_turn, who) for who in runs}, ROUNDS, failures
    )
    seconds = {who: [run.answer["seconds"] for run in runs[who]] for who in runs}
    peaks = {who: max(run.peak_bytes for run in runs[who]) for who in finished}
    rows = [
        [
            who,
            *(f"{count:,}" for count in runs[who][0].answer["size"]),
            spread(seconds[who], ".2f"),
            f"{median(seconds[who]) / median(seconds[NAME]):.1f}x",
            megabytes(peaks[who]),
            f"{peaks[who] / peaks[NAME]:.1f}x",
        ]
        for who in runs
        if {who, NAME} <= finished
    ]
    cores = len(os.sched_getaffinity(0))
    title = f"Encoding a table of {megabytes(small.stat().st_size)} MB on {cores} cores"
    columns = (
        f"who | rows | features | non-zeros | seconds | over {NAME}'s | peak MB | over {NAME}'s"
    )
    print("\n".join(table(title, columns, rows) + [f"- FAILED: {text}" for text in failures]))
    return 1 if failures else 0


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with TemporaryDirectory(dir=sys.argv[2]) as scratch:
        sys.exit(measure(sys.argv[1], Path(scratch)))
