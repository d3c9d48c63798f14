"""Ranks share the parsing, hold the non-zeros of their own features, and write their own shares."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from safetensors import safe_open

from benchmarks.common import workloads
from harness import assert_same_tensors, report, run, slow, untimed
from launcher import Launcher, complaints, needs_mpi
from parts import libsvm, save_libsvm_parts, save_parts

pytestmark = needs_mpi
MPI = Launcher()
ROWS = 1600

# 100 steps.
STEPS = "--device cpu --hidden 8 --activation tanh --batch-size 64 --epochs 5 --patience 9"
STEPS += " --validation-split 0.2"


def zipf_rows():
    return workloads.generate(workloads.Workload("zipf", ROWS, 20_000, 39, 1, (), 0, 3, 0))


def save_even_parts(x, y, base=1):
    Path("data").mkdir()
    for number, first in enumerate(range(0, ROWS, 100)):
        rows = slice(first, first + 100)
        Path(f"data/part-{number:02}").write_text(libsvm(x[rows], y[rows], base))


def same_as_one_process(flags, ranks):
    """Returns each rank's share of the bytes and of the non-zeros, against one process's."""
    expected = report(f"{flags} --model alone")
    actual = MPI.report(f"{flags} --model m", ranks)
    assert (actual["steps"], actual["chosen"]) == (expected["steps"], expected["chosen"])
    for ours, theirs in zip(actual["epochs"], expected["epochs"], strict=True):
        assert untimed(ours) == pytest.approx(untimed(theirs), rel=1e-4)
    assert_same_tensors("m", "alone", 1e-3)
    descriptions = [report(f"inspect {model}") for model in ("m", "alone")]
    assert descriptions[0] == descriptions[1]
    return {key: np.array([rank[key] for rank in actual["ranks"]]) for key in actual["ranks"][0]}


@pytest.mark.parametrize("ranks", [2, 4, 8])
def test_each_rank_parses_and_holds_its_share_of_zipf_columns(ranks):
    x, y = zipf_rows()
    save_even_parts(x, y)
    shares = same_as_one_process(f"--data data {STEPS}", ranks)
    size = sum(part.stat().st_size for part in Path("data").iterdir())
    assert (shares["bytes_parsed"].sum(), shares["nonzeros"].sum()) == (size, x.nnz)
    for counts in shares.values():
        assert counts.max() <= 1.3 / ranks * counts.sum()
    np.testing.assert_array_equal(shares["nonzeros"], np.bincount(x.indices % ranks))


@pytest.mark.parametrize(
    "flags",
    [
        "--normalize-rows --input-dropout 0.2 --lr 0.01",
        "--memory-limit 400K --normalize-rows --report r.html",
        "--hash-features 17000 --refit",
        pytest.param("--no-shard-first-layer --memory-limit 400K", marks=slow),
    ],
)
def test_uneven_parts_of_which_one_alone_shows_the_base(flags):
    x, y = zipf_rows()
    x = x.tolil()
    x[:, 0] = 0
    x[700, 0] = 1e4
    save_libsvm_parts("data", x.tocsr(), np.array(["ash", "elm", "oak"])[y], base=0)
    shares = same_as_one_process(f"--data data {STEPS} {flags}", 3)
    assert shares["bytes_parsed"].min() > 0
    assert (shares["nonzeros"].max() < 0.5 * x.nnz) != ("--no-shard" in flags)
    assert "report" not in flags or 'id="importance"' in Path("r.html").read_text()


@pytest.mark.parametrize("limit", ["", "--memory-limit 400K"])
def test_ranks_that_each_read_one_file_keep_their_shares(limit):
    x, y = zipf_rows()
    scipy.sparse.save_npz("x.npz", x * 1e3)
    np.save("y.npy", y)
    shares = same_as_one_process(f"--data x.npz --labels y.npy {STEPS} {limit}", 2)
    assert shares["nonzeros"].sum() == x.nnz


def test_rows_stay_whole_where_the_labels_are_the_same_items():
    x, _ = workloads.generate(workloads.Workload("items", 200, 300, 12, 1, (), 0, 2, 0))
    for folder in ("data", "labels"):
        save_parts(folder, [x[:90].sign(), x[90:].sign()])
    flags = "--data data --labels labels --device cpu --hidden 8 --epochs 2 --shard-first-layer"
    assert list(same_as_one_process(flags, 2)["nonzeros"]) == [x.nnz] * 2


def test_a_model_that_numbers_its_features_otherwise_gets_whole_rows():
    x, y = zipf_rows()
    x = scipy.sparse.hstack([np.ones((ROWS, 1)), x], "csr")
    Path("first").write_text(libsvm(x[:200], y[:200], 0))
    run(f"--data first {STEPS} --epochs 1 --model start")
    x.data[x.indices == 0] = 0
    x.eliminate_zeros()
    save_even_parts(x, y, base=0)
    shares = same_as_one_process(f"--data data {STEPS} --init start --allow-unknown", 2)
    assert list(shares["nonzeros"]) == [x.nnz] * 2


def test_ranks_share_the_parsing_of_copies_only_if_their_bytes_agree():
    save_even_parts(*zipf_rows())
    shutil.copytree("data", "copy")
    commands = [f"--data {folder} {STEPS} --model m --json" for folder in ("data", "copy")]
    size = sum(part.stat().st_size for part in Path("data").iterdir())
    ranks = json.loads(MPI.run(commands).stdout)["ranks"]
    assert sum(rank["bytes_parsed"] for rank in ranks) == size
    part = Path("copy/part-04")
    part.write_text(part.read_text().replace(":0.1", ":0.9", 1))
    assert "the features" in MPI.run(commands, status=2).stderr


def test_a_fault_in_one_ranks_part_is_named_with_its_line():
    save_even_parts(*zipf_rows())
    with open("data/part-05", "a") as part:
        part.write("1 7:seven\n")
    (complaint,) = complaints(MPI.run(f"--data data {STEPS}", 2, status=2).stderr)
    assert "part-05" in complaint
    assert "line 101" in complaint


def shares_in(checkpoint):
    with safe_open(checkpoint, "np") as file:
        names = file.keys()
    return len({name.split(".")[1] for name in names if name.startswith("shares.")})


def test_a_large_checkpoint_is_written_in_shares_and_resumes_on_any_number_of_ranks():
    x, y = zipf_rows()
    save_even_parts(x, y)
    flags = f"--data data {STEPS} --hidden 112 --lr 0.01"
    expected = report(f"{flags} --model unbroken")
    assert expected["best_step"] < 60, "no checkpoint would hold earlier weights"
    resume = f"{flags} --model m --checkpoint state --checkpoint-every 1000 --resume"
    for epochs, ranks in [(1, 3), (3, 3), (4, 2)]:
        assert MPI.report(f"{resume} --epochs {epochs}", ranks)["resumed_steps"] < 20 * epochs
        assert shares_in("state") == ranks
    shutil.copy("state", "earlier")
    actual = report(resume)
    assert (actual["resumed_steps"], shares_in("state")) == (80, 0)
    assert actual["epochs"][-1]["loss"] == pytest.approx(expected["epochs"][-1]["loss"], rel=1e-4)
    assert_same_tensors("m", "unbroken", 1e-4)

    run("--data data --device cpu --init earlier --epochs 0 --model started")
    assert_same_tensors("started", "unbroken", 1e-4)
    damaged = bytearray(Path("earlier").read_bytes())
    damaged[-100] ^= 1
    Path("state").write_bytes(damaged)
    (complaint,) = complaints(MPI.run(resume, 2, status=2).stderr)
    assert "rank 1" in complaint
    assert "checksum" in complaint

    shutil.copy("earlier", "state")
    Path("data/part-03").write_text(libsvm(2 * x[300:400], y[300:400]))
    assert "other features" in MPI.run(resume, 2, status=2).stderr


def test_ranks_with_disks_of_their_own_leave_one_whole_checkpoint():
    save_even_parts(*zipf_rows())
    flags = f"--data data {STEPS} --hidden 112 --epochs 1 --model m --checkpoint"
    for disk in "ab":
        Path(disk).mkdir()
    MPI.run([f"{flags} a/state", f"{flags} b/state"])
    assert [path.name for path in Path("a").iterdir()] == ["state"]
    assert shares_in("a/state") == 0
    assert report(f"{flags} a/state --resume --epochs 2")["resumed_steps"] == 20
