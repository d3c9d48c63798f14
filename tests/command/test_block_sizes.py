"""Sizes on both sides of the blocks in which weights, rows and predictions move."""

import csv
import io
import resource
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from safetensors.numpy import load_file

from harness import DATA, assert_same_tensors, forward, predict, run, save_problem, train

pytestmark = pytest.mark.unsanitized

BLOCK_FLOATS = 2**20  # of for_each_block(), whose multiples are those of every smaller block too
PLACEMENTS = ["", "--replicas 2 --shard-first-layer", "--replicas 3 --shard-first-layer"]


def near(random, size):
    return max(size + int(random.integers(-1, 2)), 1)


def save_day(random, rows, features, labels):
    """Its entries lie at the ends of the table, and anywhere."""

    def matrix(width):
        columns = np.c_[np.full(rows, width - 1), random.integers(width, size=(rows, 3))].ravel()
        entries = np.ones(4 * rows, np.float32), (np.repeat(np.arange(rows), 4), columns)
        return (scipy.sparse.csr_array(entries, shape=(rows, width)) > 0).astype(np.float32)

    scipy.sparse.save_npz("x.npz", matrix(features))
    with open("y.npy", "wb") as file:
        scipy.sparse.save_npz(file, matrix(labels))


@pytest.mark.parametrize("seed", range(12))
def test_growing_keeps_every_old_weight_and_starts_the_new_ones_fresh(seed):
    random = np.random.default_rng(seed)
    width = [64, 250, 256][seed % 3]
    block = -(-BLOCK_FLOATS // width)
    features, labels = (
        np.cumsum([near(random, size) for size in random.choice(sizes, 2)])
        for sizes in ([3, 256, 2**14 // width, block], [3, 256, block])
    )
    sampled = [
        "--loss multinomial" + " --sampled-softmax 2" * int(on) for on in random.integers(2, size=2)
    ]
    flags = (
        f"--hidden {width} --validation-split 0 --first-layer touched {random.choice(PLACEMENTS)}"
    )
    save_day(random, 20, features[0], labels[0])
    train(f"{flags} {sampled[0]} --epochs 1 --checkpoint c", "old")
    save_day(random, 20, features[1], labels[1])
    train(f"{flags} {sampled[1]} --epochs 0", "fresh")
    train(f"{flags} {sampled[1]} --epochs 0 --init {['old', 'c'][seed % 2]}", "grown")

    old, expected = load_file("old"), load_file("fresh")
    if sampled[0] != sampled[1]:
        old["layers.1.weight"] = old["layers.1.weight"].T
    for name, tensor in load_file("grown").items():
        expected[name][tuple(map(slice, old[name].shape))] = old[name]
        np.testing.assert_allclose(tensor, expected[name], atol=1e-6, err_msg=name)


@pytest.mark.parametrize("seed", range(6))
def test_saving_and_resuming_with_other_shards_changes_only_the_rounding(seed):
    random = np.random.default_rng(seed)
    features = near(random, BLOCK_FLOATS // 64 * (1 + seed % 2))
    save_day(random, near(random, 132), features, near(random, 256))
    flags = (
        "--hidden 64 --activation tanh --batch-size 33 --validation-split 0 --first-layer touched"
    )
    train(f"{flags} --epochs 2", "whole")
    for epochs, placement in enumerate(random.permutation(PLACEMENTS)[:2], 1):
        train(f"{flags} --epochs {epochs} --resume {placement}")
    assert_same_tensors("m", "whole", 1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_streaming_changes_no_bit_whatever_its_chunks_and_windows(seed):
    random = np.random.default_rng(seed)
    save_day(random, int(random.integers(2000, 6000)), 300, 5)
    run("convert x.npz x.svm --labels y.npy")
    flags = "--data x.svm --hidden 4 --epochs 50 --patience 0 --lr 0.3 --no-shuffle"
    flags += f" --batch-size {random.integers(20, 70)}"
    run(f"{flags} --model whole")
    limit = f"--memory-limit {random.integers(64, 128)}K"
    assert "streamed" in run(f"{flags} --model m {limit}").stderr
    assert Path("m").read_bytes() == Path("whole").read_bytes()
    np.testing.assert_allclose(predict(limit, "x.svm"), predict(), atol=1e-6)


@pytest.mark.parametrize(("rows", "classes"), [(2**16 + 1, 3), (2 * 2097 + 1, 1000)])
def test_predictions_come_whole_from_several_blocks(rows, classes):
    x, _ = save_problem(rows, 8, classes, density=0.9)
    train("--hidden 4 --epochs 1 --task multiclass")
    expected = forward(x)
    np.testing.assert_allclose(predict(), expected, atol=1e-6)
    best = np.take_along_axis(expected, predict("--top-k 2"), 1)
    np.testing.assert_allclose(best, -np.sort(-expected)[:, :2], atol=1e-6)
    _, *lines = csv.reader(io.StringIO(run("predict --model m --data x.npz --top-k 1").stdout))
    np.testing.assert_allclose([float(line[1]) for line in lines], expected.max(axis=1), atol=1e-6)


def test_predict_holds_a_block_and_not_all_its_rows():
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (50 * 2**20, 50 * 2**20))

    save_problem(2000, 8, 1000)
    run(f"{DATA} --hidden 4 --epochs 0 --task multiclass --model m")
    save_problem(20_000, 8)
    run(
        "predict --model m --data x.npz --output p.npy --threads 1 --device cpu",
        preexec_fn=limit_memory,
    )
    assert np.load("p.npy", mmap_mode="r").shape == (20_000, 1000)
