"""Prints, as JSON for gpu_model.py, what each of the host's stages costs a row and a non-zero."""

import argparse
import json
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import scipy.sparse

from benchmarks.common import workloads

MEMORY_LIMIT = 128 << 20


def time_share(program: Path, folder: Path, ranks: int) -> tuple[float, dict[str, float]]:
    """A row's non-zeros and seconds, on copies of what the first rank holds of `click`."""
    data, labels = workloads.files(folder / workloads.CLICK.name, multilabel=False)
    share = scipy.sparse.load_npz(data)[:, ::ranks]
    copies = 4 if ranks == 1 else 12
    with TemporaryDirectory(dir=folder) as scratch:
        stem = Path(scratch) / "share"
        problem = scipy.sparse.vstack([share] * copies, "csr"), np.tile(np.load(labels), copies)
        workloads.save_problem(stem, problem)
        files = workloads.files(stem, multilabel=False)
        epochs = json.loads(subprocess.check_output([program, *files, str(MEMORY_LIMIT)]))
    seconds = {stage: median(epoch[stage] for epoch in epochs) for stage in epochs[0]}
    return share.nnz / share.shape[0], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path, help="of the workloads")
    options = parser.parse_args()
    workloads.ensure(options.folder, workloads.CLICK)
    (many, whole), (few, eighth) = (time_share(options.program, options.folder, n) for n in (1, 8))
    costs = {}
    for stage, seconds in eighth.items():
        slope = max(0, (whole[stage] - seconds) / (many - few))
        costs[stage] = [max(0, seconds - slope * few), slope]
    print(json.dumps(costs))


if __name__ == "__main__":
    main()
