"""With default flags, GPUs train to the CPU's score. pytest -s shows the scores and times.

They are the machine's real GPUs, one and then all, or four of the host test double's.
"""

import functools
import os
import time

import numpy as np
import pytest
import scipy.sparse

from benchmarks.common import workloads
from harness import report, shared, slow

pytestmark = pytest.mark.unsanitized

RECIPE = "--activation tanh --normalize-rows --input-dropout 0.5 --loss multinomial"


@pytest.fixture(params=["one", "all"])
def gpus(request, monkeypatch):
    count = sum(not gpu["problem"] for gpu in report("devices")["gpus"])
    if count == 0 and "SPARSETRAIN_PRETEND" in os.environ and request.param == "all":
        monkeypatch.setenv("LD_LIBRARY_PATH", os.environ["SPARSETRAIN_PRETEND"])
        return "--gpus 4"
    if count < (1 if request.param == "one" else 2):
        pytest.skip(f"this machine has {count} GPUs")
    return f"--gpus {1 if request.param == 'one' else count}"


@functools.cache
def score(folder, training, scoring, metric, hardware):
    def files(part):
        (labels,) = folder.glob(f"y_{part}.*")
        return f"--data {folder}/x_{part}.npz --labels {labels} --model m {hardware}"

    began = time.perf_counter()
    epochs = report(f"{files('train')} {training}", timeout=3000)["epochs"]
    seconds = time.perf_counter() - began
    value = report(f"evaluate {files('test')} {scoring}")[metric]
    print(
        f"\n{folder.name}, {hardware}: {metric} {value:.4f} after {len(epochs)} epochs, "
        f"in {seconds:.1f} s, of which {sum(epoch['seconds'] for epoch in epochs):.2f} s in steps"
    )
    return value


def assert_scores_as_the_cpu(gpus, *job, least):
    on_gpus = score(*job, gpus)
    assert on_gpus >= least
    assert on_gpus == pytest.approx(score(*job, "--device cpu"), abs=0.005)


def test_generated_rows(gpus, tmp_path):
    x, y = workloads.generate(workloads.Workload("generated", 2000, 3000, 12, 1.2, (), 0, 5, 0))
    for part, rows in [("train", slice(1000)), ("test", slice(1000, None))]:
        scipy.sparse.save_npz(f"x_{part}.npz", x[rows])
        np.save(f"y_{part}.npy", y[rows])
    assert_scores_as_the_cpu(gpus, tmp_path, "--epochs 8", "", "accuracy", least=0.4)


@slow
def test_news20(gpus):
    assert_scores_as_the_cpu(gpus, shared("data/news20"), "", "", "accuracy", least=0.84)


@slow
def test_citeulike(gpus, tmp_path):
    """The double is slow, so it gets some of the users and the commonest items."""
    folder = shared("data/citeulike")
    if "Pretend" in report("devices")["gpus"][0]["name"]:
        counts = scipy.sparse.load_npz(folder / "x_train.npz").astype(bool).sum(axis=0)
        items = np.argsort(-np.ravel(counts), kind="stable")[:500]
        for path in folder.glob("*.npz"):
            scipy.sparse.save_npz(path.name, scipy.sparse.load_npz(path).tocsr()[:2000][:, items])
        folder = tmp_path
    assert_scores_as_the_cpu(gpus, folder, RECIPE, "--exclude-seen", "recall@20", least=0.25)
