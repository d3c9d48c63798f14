"""--init with yesterday's model or checkpoint, and today's data."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from safetensors.numpy import load_file
from sklearn.datasets import dump_svmlight_file

from harness import DATA, assert_refused, predict, report, run, save_problem, shared, slow, train


def save_day(x, y):
    scipy.sparse.save_npz("x.npz", scipy.sparse.csr_matrix(x))
    np.save("y.npy", y)


@pytest.mark.parametrize(
    ("optimizer", "first_path", "second_path"),
    [
        ("adam", "touched", "touched --replicas 3 --shard-first-layer"),
        ("adam --norm batch", "dense", "touched"),
        ("sgd --momentum 0.9 --nesterov", "touched", "dense"),
        ("rmsprop --momentum 0.5", "touched", "touched"),
        ("adagrad", "touched", "touched"),
        ("nadam", "dense", "dense"),
        ("adamw --weight-decay 0.5", "touched", "touched"),
    ],
)
def test_two_days_equal_one_dense_run_over_both(optimizer, first_path, second_path):
    """The normal initializer's weights do not depend on how many features there are."""
    x, y = save_problem(240, 90, density=0.03)
    known = 90 if "adamw" in optimizer else 70  # A feature decays only once it exists.
    x = x.toarray()
    x[:120, known:] = 0
    flags = (
        f"--optimizer {optimizer} --lr 0.01 --hidden 6,5 --activation tanh --initializer normal "
        "--epochs 1 --batch-size 8 --no-shuffle --validation-split 0"
    )
    save_day(x, y)
    train(f"{flags} --first-layer dense", "both")
    save_day(x[:120, :known], y[:120])
    train(f"{flags} --first-layer {first_path} --checkpoint c", "one")
    save_day(x[120:], y[120:])
    said = run(f"{DATA} {flags} --first-layer {second_path} --init c --model two").stderr
    assert "goes on from step 15 of c" in said
    assert ("Added 20 features and 0 outputs" in said) == (known == 70)
    train(f"{flags} --init one", "forgetful")

    def distance(model):
        # Batch normalisation cancels a bias, whose gradient is then rounding alone.
        names = [name for name in load_file("both") if name.endswith("weight")]
        return max(abs(load_file(model)[name] - load_file("both")[name]).max() for name in names)

    assert distance("two") < 2e-5
    assert distance("forgetful") > 2e-4


def test_shuffling_and_sampling_go_on_from_yesterdays_epochs():
    save_problem(classes=30, density=0.05)
    flags = "--hidden 6 --activation tanh --sampled-softmax 3 --batch-size 4 --validation-split 0"
    train(f"{flags} --epochs 4", "both")
    train(f"{flags} --epochs 2 --checkpoint c")
    train(f"{flags} --epochs 2 --init c")
    for name, expected in load_file("both").items():
        np.testing.assert_allclose(load_file("m")[name], expected, atol=1e-5)


def test_a_checkpoint_gives_the_weights_that_its_run_kept():
    save_problem(noise=3)
    assert train("--hidden 8 --lr 0.05 --checkpoint c", "kept")["stopped_early"]
    said = run(f"{DATA} --init c --epochs 0 --model m --beta1 0.8").stderr
    assert "starts afresh, since c has --beta1 0.9 (now 0.8)" in said
    assert Path("m").read_bytes() == Path("kept").read_bytes()


@pytest.mark.parametrize("first", ["", "--sampled-softmax 2"])
@pytest.mark.parametrize("second", ["", "--sampled-softmax 2"])
def test_new_classes_start_fresh_and_old_ones_keep_their_state(first, second):
    _, y = save_problem()
    flags = "--hidden 6 --validation-split 0 --initializer he_normal"
    np.save("y.npy", np.array([2, 9, 10])[y])
    train(f"{flags} {first} --epochs 2 --checkpoint old", "one")
    np.save("y.npy", np.resize([-1, 2, 5, 9, 10, 11], 60))
    train(f"{flags} --epochs 0", "fresh")
    said = run(f"{DATA} {flags} {second} --epochs 0 --init old --checkpoint new --model m").stderr
    assert "Added 0 features and 3 outputs" in said
    header = run("predict --model m --data x.npz").stdout.splitlines()[0]
    assert header == "class,p(-1),p(2),p(5),p(9),p(10),p(11)"

    def last_layer(file, name, transposed):
        tensor = load_file(file)[f"layers.1.{name}"]
        return tensor.T if transposed else tensor

    old, new = [1, 3, 4], [0, 2, 5]
    for name in ["weight", "bias"]:
        grown = last_layer("m", name, second)
        np.testing.assert_allclose(grown[..., old], last_layer("one", name, first), atol=1e-7)
        np.testing.assert_equal(grown[..., new], last_layer("fresh", name, False)[..., new])
        for slot in [f"{name}.first_moment", f"{name}.second_moment"]:
            moments = last_layer("new", slot, second)
            np.testing.assert_equal(moments[..., old], last_layer("old", slot, first))
            assert not moments[..., new].any()


@pytest.mark.parametrize("loss", ["--loss sigmoid", "--loss multinomial --sampled-softmax 4"])
def test_new_items_are_new_features_and_new_outputs(loss):
    items = (np.random.default_rng(0).random((50, 30)) < 0.2).astype(np.float32)
    flags = f"--data x.npz --labels x.npz --hidden 6 {loss}"
    save_day(items[:, :25], [])
    run(f"{flags} --epochs 2 --model one --checkpoint c")
    save_day(items, [])
    run(f"{flags} --epochs 0 --model fresh")
    assert (
        "Added 5 features and 5 outputs" in run(f"{flags} --epochs 0 --model m --init one").stderr
    )
    for name, expected in load_file("fresh").items():
        old = load_file("one")[name]
        expected[tuple(map(slice, old.shape))] = old
        np.testing.assert_equal(load_file("m")[name], expected)
    assert load_file("m")["layers.1.bias"][25:].max() < 0
    run(f"{flags} --epochs 1 --model m --init c")
    assert predict().shape == (50, 30)


def test_the_task_and_loss_are_yesterdays():
    save_problem()
    train("--task regression --loss huber --huber-delta 0.3 --epochs 1", "one")
    assert train("--init one --epochs 0")["task"] == "regression"
    assert Path("m").read_bytes() == Path("one").read_bytes()
    assert_refused(f"{DATA} --init one --task multiclass", "its task is regression")


def test_what_cannot_grow_is_refused():
    x, y = save_problem()
    np.save("y.npy", y > 0)
    train("--epochs 0", "binary")
    np.save("y.npy", x[:, :4].toarray())
    train("--epochs 0", "amounts")
    assert_refused(f"{DATA} --init amounts --norm layer", "its norm is none")
    np.save("y.npy", x[:, :3].toarray())
    assert_refused(f"{DATA} --init amounts", "4 outputs", "3 columns")
    np.save("y.npy", y)
    assert_refused(f"{DATA} --init binary", "no class 2")
    save_day(x[:, :39], y > 0)
    assert_refused(f"{DATA} --init binary", "takes 40 features", "has 39")


def save_libsvm(name, x, y):
    dump_svmlight_file(x, y, name, zero_based=False)


def test_a_day_with_one_class_keeps_the_others():
    Path("all.svm").write_text("a 1:1\nb 2:1\nc 3:1\nd 4:1\n")
    Path("one.svm").write_text("d 1:1 4:1\nd 4:1\n")
    run("--data all.svm --epochs 2 --model m")
    before = predict(data="all.svm")
    run("--data one.svm --init m --epochs 5 --model m")
    assert report("inspect m")["classes"] == list("abcd")
    assert predict(data="all.svm")[3, 3] > before[3, 3]
    assert_refused("--data one.svm", "one.svm", "two classes")


def test_resuming_notices_another_starting_point():
    save_problem()
    for seed, name in enumerate("ab"):
        train(f"--epochs 1 --seed {seed}", name)
    resume = f"{DATA} --epochs 2 --resume --model m"
    run(f"{resume} --init a")
    assert_refused(f"{resume} --init b", "m.checkpoint", "--init")
    assert_refused(resume, "m.checkpoint", "--init")
    Path("a").rename("moved")
    assert report(f"{resume} --init moved")["resumed_steps"] == 2


def test_a_finished_run_that_replaced_its_starting_point_is_not_run_twice():
    save_problem()
    train("--epochs 1")
    daily = "--init m --epochs 2 --resume"
    train(daily)
    once = Path("m").read_bytes()
    assert train(daily)["resumed_steps"] == 2
    assert Path("m").read_bytes() == once


@slow
@pytest.mark.unsanitized
def test_ten_days_of_news_end_within_noise_of_a_fresh_model():
    """Each day brings two groups and the words of its posts, and trains on all posts so far."""
    folder = shared("data/news20")
    x, x_test = (scipy.sparse.load_npz(folder / f"x_{part}.npz") for part in ("train", "test"))
    y, y_test = (np.load(folder / f"y_{part}.npy").astype(int) for part in ("train", "test"))
    days = np.maximum(y // 2 - 1, np.random.default_rng(0).integers(10, size=len(y)))
    words = np.argsort(-(x != 0).multiply(10 - days[:, None]).max(axis=0).toarray()[0], stable=True)
    x = x[:, words].sorted_indices()
    save_libsvm("test.svm", x_test[:, words].sorted_indices(), y_test)
    for day in range(10):
        save_libsvm("day.svm", x[days <= day], y[days <= day])
        said = run(f"--data day.svm --model m {'--init m' * (day > 0)}").stderr
        assert day == 0 or re.search(r"Added [\d,]{3,} features", said)
        assert ("and 2 outputs" in said) == (0 < day < 9)

    def accuracy(model):
        return report(f"evaluate --model {model} --data test.svm")["accuracy"]

    fresh = []
    for seed in range(3):
        run(f"--data day.svm --model fresh --seed {seed}")
        fresh.append(accuracy("fresh"))
    print(f"retrained {accuracy('m'):.4f}, fresh {np.round(fresh, 4)}")
    standard_error = np.sqrt(np.mean(fresh) * (1 - np.mean(fresh)) / len(y_test))
    assert accuracy("m") > np.mean(fresh) - 2 * standard_error


def test_weights_shrink_only_where_the_data_repeats_what_they_learned_and_adds_to_it():
    x, y = save_problem(600, 200, density=0.05)
    save_day(x[:300], y[:300])
    train("--hidden 8 --lr 0.01", "old")

    def shrink(rows, flags=""):
        save_day(x[rows], y[rows])
        return train(f"--init old --lr 0.01 {flags}").get("shrink", 0)

    assert shrink(np.random.default_rng(0).permutation(400)) == 0.5
    assert shrink(slice(30, 330)) == 0.5
    assert shrink(slice(300)) == shrink(slice(200, 600)) == shrink(slice(300, 600)) == 0
    for flags in "--epochs 5", "--validation-split 0", "--shrink 0":
        assert shrink(slice(400), flags) == 0

    train("--hidden 8 --epochs 0 --initializer he_normal", "fresh")
    assert shrink(slice(400), "--epochs 0 --shrink 0.25 --initializer he_normal") == 0.25
    for name, tensor in load_file("m").items():
        expected = 0.75 * load_file("old")[name] + 0.25 * load_file("fresh")[name]
        np.testing.assert_allclose(tensor, expected, atol=1e-6)
    assert_refused(f"{DATA} --shrink 0.5", "--init")
    assert_refused(f"{DATA} --init old --shrink 2", "from 0 to 1")


def test_histories_that_grow_repeat_their_earlier_items():
    pairs = np.random.default_rng(0).integers(200, size=(3000, 2))

    def retrain(part, flags):
        np.savetxt("r.csv", pairs[part], "u%d,i%d", header="user,item", comments="")
        return report(f"--data r.csv --labels r.csv --loss multinomial {flags}").get("shrink", 0)

    retrain(slice(1500), "--model old")
    assert retrain(slice(2000), "--init old") == 0.5
    assert retrain(slice(1500, 3000), "--init old") == 0
