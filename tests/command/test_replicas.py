"""Any row count on any replica count gives the same model."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from harness import DATA, forward, predict, run, save_problem, train

MIRRORED = "--no-shard-first-layer"


def assert_same_losses(flags, replica_counts=(2, 3, 4, 8)):
    def losses(replicas):
        epochs = train(f"{flags} --replicas {replicas}")["epochs"]
        return [[epoch[key] for key in epoch if key.endswith("loss")] for epoch in epochs]

    expected = losses(1)
    for replicas in replica_counts:
        np.testing.assert_allclose(losses(replicas), expected, rtol=1e-4, err_msg=str(replicas))
    return expected


def test_the_case_that_fails_under_keras_mirrored_strategy():
    random = np.random.default_rng(0)
    x = scipy.sparse.random(100, 1000, 0.1, "coo", np.float64, random)
    order = random.permutation(x.nnz)
    unsorted = scipy.sparse.coo_matrix((x.data[order], (x.row[order], x.col[order])), x.shape)
    scipy.sparse.save_npz("x.npz", unsorted)
    np.save("y.npy", np.eye(3)[random.integers(3, size=100)])
    flags = "--hidden 1000,500,200 --dropout 0.1 --lr 1e-4 --batch-size 32 --epochs 3"
    losses = assert_same_losses(flags, [2, 4])
    assert len(losses) == 3
    assert losses[2][0] < losses[0][0]


# ReLU magnifies rounding, so it is compared over about 100 steps, and tanh over whole epochs.
@pytest.mark.parametrize("path", ["dense", "touched"])
@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        (3, "--epochs 100 --validation-split 0"),
        (3, "--epochs 5 --activation tanh --validation-split 0.3"),
        pytest.param(
            965, "--batch-size 40 --epochs 4 --validation-split 0", marks=pytest.mark.unsanitized
        ),
        (965, "--batch-size 32 --epochs 3 --activation tanh"),
        pytest.param(68531, "--batch-size 617 --epochs 1", marks=pytest.mark.unsanitized),
        pytest.param(68531, "--epochs 2 --activation tanh", marks=pytest.mark.unsanitized),
    ],
)
def test_losses_agree(rows, flags, path):
    save_problem(rows, features=500, density=0.02)
    assert_same_losses(
        f"--hidden 32,16 --dropout 0.2 --lr 0.001 --first-layer {path} {MIRRORED} {flags}"
    )


@pytest.mark.unsanitized
@pytest.mark.parametrize("path", ["dense", "touched"])
@pytest.mark.parametrize(
    ("rows", "flags"), [(3800, "--activation tanh --epochs 3"), (1600, "--epochs 1")]
)
def test_losses_agree_with_a_validation_file(rows, flags, path):
    x, y = save_problem(3800 + 254, features=500, density=0.02)
    for name, part in [("", slice(rows)), ("v", slice(3800, None))]:
        scipy.sparse.save_npz(f"{name}x.npz", x[part])
        np.save(f"{name}y.npy", y[part])
    assert_same_losses(
        f"--hidden 32,16 --dropout 0.2 --batch-size 16 --first-layer {path} {MIRRORED} {flags} "
        "--validation-data vx.npz --validation-labels vy.npy"
    )


@pytest.mark.parametrize("rows", [1, 10])
def test_predicting_few_rows_on_many_replicas(rows):
    x, _ = save_problem()
    train("--epochs 2")
    scipy.sparse.save_npz("few.npz", x[:rows])
    predictions = predict("--replicas 8", "few.npz")
    assert predictions.shape == (rows, 3)
    np.testing.assert_allclose(predictions, forward(x[:rows]), atol=1e-6)


@pytest.mark.parametrize("flags", ["--first-layer dense", "--first-layer touched --replicas 2"])
def test_threads_change_no_byte_and_the_seed_does(flags):
    save_problem(400, features=900, density=0.03)

    def model_bytes(more):
        train(f"--device cpu --hidden 130,70 --epochs 2 {flags} {more}")
        return Path("m").read_bytes()

    assert len({model_bytes(f"--threads {threads}") for threads in [1, 2, 2, 5, 9]}) == 1
    assert model_bytes("--seed 1") != model_bytes("--seed 0")


@pytest.mark.parametrize("flags", ["", "--first-layer dense --shard-first-layer"])
def test_a_sharded_first_layer_gives_the_same_losses_and_model(flags):
    x, _ = save_problem(1100, features=5001, density=0.004)
    flags = f"--hidden 32,16 --dropout 0.2 --batch-size 40 --epochs 4 {flags}"
    assert_same_losses(flags, [2, 3, 4])
    train(f"{flags} --replicas 1", "alone")
    sharded = predict("--replicas 3 --shard-first-layer")
    np.testing.assert_allclose(sharded, forward(x, "alone"), atol=1e-4)


def test_sharding_is_chosen_where_it_pays_unless_forbidden():
    def sharded(flags):
        return "sharded" in run(f"{DATA} --hidden 4 --epochs 0 --batch-size 8 {flags}").stderr

    save_problem(features=5000, density=0.004)
    assert sharded("--replicas 2")
    assert not sharded(f"--replicas 2 {MIRRORED}")
    assert not sharded("--shard-first-layer")
    save_problem(features=6, density=0.8)
    assert not sharded("--replicas 2")
    assert sharded("--replicas 2 --shard-first-layer")
