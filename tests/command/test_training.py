"""The fit loop, and what the command says and saves."""

import csv
import json
import os
import pty
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from safetensors.numpy import load_file

from harness import (
    DATA,
    PROGRAM,
    assert_refused,
    forward,
    predict,
    report,
    run,
    save_problem,
    train,
)


def test_it_stops_early_and_keeps_the_best_weights():
    x, y = save_problem(200, noise=3)
    result = train("--lr 0.01 --split tail")
    losses = [epoch["val_loss"] for epoch in result["epochs"]]
    assert (result["training_rows"], result["validation_rows"]) == (180, 20)
    assert result["stopped_early"]
    assert result["best_epoch"] == np.argmin(losses) + 1 == len(losses) - 3
    held_out = forward(x[180:])[np.arange(20), y[180:]]
    assert -np.log(held_out).mean() == pytest.approx(min(losses), rel=1e-5)


def test_it_can_monitor_accuracy():
    save_problem(400)
    result = train("--monitor val_accuracy --patience 5")
    accuracies = [epoch["val_accuracy"] for epoch in result["epochs"]]
    assert result["best_epoch"] == np.argmax(accuracies) + 1 == len(accuracies) - 5


def test_it_can_monitor_any_metric_and_training_scores():
    save_problem(200, classes=2, noise=2)
    result = train("--hidden 8 --lr 0.05 --metrics accuracy --monitor val_auc")
    areas = [epoch["val_auc"] for epoch in result["epochs"]]
    assert result["best_epoch"] == np.argmax(areas) + 1 == len(areas) - 3
    result = train("--hidden 8 --lr 0.05 --monitor loss --patience 1 --validation-split 0")
    losses = [epoch["loss"] for epoch in result["epochs"]]
    assert result["best_epoch"] == np.argmin(losses) + 1 == len(losses) - 1
    assert_refused(f"{DATA} --monitor auc", "--monitor val_auc")
    assert_refused(f"{DATA} --monitor val_speed", "--monitor", "val_speed")


def test_an_undefined_score_stops_nothing():
    save_problem()
    np.save("y.npy", np.arange(60) < 20)
    flags = "--hidden 8 --split tail --monitor val_auc --resume"
    train(f"{flags} --epochs 2")
    result = train(f"{flags} --epochs 6")
    assert [epoch["val_auc"] for epoch in result["epochs"]] == [None] * 6
    assert result["best_epoch"] == 6


def test_it_can_validate_every_few_steps():
    x, y = save_problem(200, noise=3)
    flags = "--lr 0.01 --batch-size 18 --split tail --validate-every 7 --first-layer touched"
    result = train(f"{flags} --epochs 3 --patience 99")
    places = [(entry["epoch"], entry["step"]) for entry in result["validations"]]
    assert places == [(1, 7), (2, 14), (3, 21), (3, 28), (3, 30)]
    assert ["val_loss" in epoch for epoch in result["epochs"]] == [False, False, True]

    result = train(f"{flags} --patience 2")
    losses = [entry["val_loss"] for entry in result["validations"]]
    assert result["best_step"] == 7 * (np.argmin(losses) + 1) == result["steps"] - 14
    assert result["epochs"][-1]["step"] == result["steps"]
    held_out = forward(x[180:])[np.arange(20), y[180:]]
    assert -np.log(held_out).mean() == pytest.approx(min(losses), rel=1e-5)
    assert_refused(f"{DATA} --validate-every 5 --validation-split 0", "no rows to validate on")


def test_the_validation_loss_includes_the_penalty():
    x, y = save_problem()
    (epoch,) = train("--l2 0.01 --split tail --epochs 1")["epochs"]
    squares = sum((w**2).sum() for name, w in load_file("m").items() if name.endswith("weight"))
    held_out = forward(x[54:])[np.arange(6), y[54:]]
    assert epoch["val_loss"] == pytest.approx(0.01 * squares - np.log(held_out).mean(), rel=1e-5)


STEPS = np.arange(12)


@pytest.mark.parametrize(
    ("flags", "shares"),
    [
        ("--warmup-steps 5", np.minimum(STEPS / 5, 1)),
        ("--schedule cosine", np.cos(np.pi * STEPS / 24) ** 2),
        (
            "--schedule cosine --warmup-steps 4",
            np.where(STEPS < 4, STEPS / 4, np.cos(np.pi * (STEPS - 4) / 16) ** 2),
        ),
        ("--schedule step --decay-every 2 --decay-factor 0.5", 0.5 ** (STEPS // 6)),
    ],
)
def test_schedules_set_the_rate_of_each_step(flags, shares):
    """Far from its targets, an absolute error moves a linear model's bias by the rate itself."""
    save_problem()
    np.save("y.npy", np.linspace(0, 1, 60))
    train("--hidden none --loss mae --epochs 0", "start")
    np.save("y.npy", np.linspace(1000, 1001, 60))
    result = train(
        f"{flags} --init start --optimizer sgd --lr 0.5 --epochs 4 --batch-size 20 "
        "--validation-split 0"
    )
    assert [epoch["lr"] for epoch in result["epochs"]] == pytest.approx(0.5 * shares[2::3])
    moved = load_file("m")["layers.0.bias"] - load_file("start")["layers.0.bias"]
    assert moved.item() == pytest.approx(0.5 * shares.sum(), rel=1e-5)


def test_the_rate_falls_on_a_plateau():
    save_problem(200, noise=3)
    result = train("--lr 0.01 --schedule plateau --decay-factor 0.5 --patience 7")
    rate, best, waited = 0.01, np.inf, 0
    for epoch in result["epochs"]:
        assert epoch["lr"] == pytest.approx(rate)
        waited += 1
        if epoch["val_loss"] < best - 1e-4:
            best, waited = epoch["val_loss"], 0
        elif waited == 2:
            rate, waited = rate / 2, 0
    assert rate <= 0.01 / 8
    assert_refused(f"{DATA} --schedule plateau --validation-split 0", "--monitor loss")
    assert_refused(f"{DATA} --schedule step --decay-factor 2", "--decay-factor")


def test_the_history_is_saved_as_json_or_csv():
    save_problem()
    flags = "--epochs 2 --batch-size 18 --validate-every 2"
    assert train(f"{flags} --history h.json") == json.loads(Path("h.json").read_text())
    result = train(f"{flags} --history h.csv")
    lines = csv.DictReader(Path("h.csv").read_text().splitlines())
    table = [{name: float(cell) for name, cell in line.items() if cell} for line in lines]
    validations, epochs = result["validations"], result["epochs"]
    assert table == [validations[0], epochs[0], validations[1], epochs[1]]
    assert_refused(f"{DATA} --history h.txt", ".json or .csv")
    assert_refused(f"{DATA} --history absent/h.csv", "absent/h.csv", "No such file")
    assert_refused(f"{DATA} --history h.csv --model h.csv", "two of")


def test_it_says_what_it_chose_and_why():
    save_problem(density=0.02)
    said = run(f"{DATA} --epochs 0 --batch-size 2 --optimizer nadam --precision bf16 --device cpu")
    for phrase in ["--task regression", "softmax loss", "nadam", "no closed form", "no speed"]:
        assert phrase in said.stderr


def test_an_epochs_scores_are_means_over_its_real_rows():
    x, y = save_problem(50)
    result = train(
        "--lr 0 --dropout 0 --batch-size 16 --replicas 3 --epochs 1 --validation-split 0"
    )
    (epoch,) = result["epochs"]
    assert list(epoch) == ["epoch", "loss", "accuracy", "seconds", "lr", "step"]
    probabilities = forward(x)
    expected = {
        "rows": 50,
        "loss": pytest.approx(-np.log(probabilities[np.arange(50), y]).mean(), rel=1e-5),
        "accuracy": (probabilities.argmax(axis=1) == y).mean(),
    }
    assert {"rows": 50, "loss": epoch["loss"], "accuracy": epoch["accuracy"]} == expected
    assert report(f"evaluate --model m {DATA}") == expected
    assert run(f"evaluate --model m {DATA}").stdout.startswith(f"rows 50  loss {epoch['loss']:.4f}")


def test_without_shuffling_the_seed_does_not_matter():
    save_problem()
    train("--epochs 0", "start")

    def loss(flags):
        fixed = "--init start --dropout 0 --batch-size 8 --epochs 1 --validation-split 0"
        return train(f"{fixed} {flags}")["epochs"][0]["loss"]

    assert loss("--seed 1 --no-shuffle") == loss("--seed 2 --no-shuffle")
    assert loss("--seed 1") != loss("--seed 2")


def test_a_few_rows_are_all_trained_on():
    save_problem(3)
    assert train("--epochs 1")["validation_rows"] == 0
    assert_refused(f"{DATA} --validation-split 0.9", "none of its 3 rows to train on")


def test_messages_go_to_standard_error_in_plain_lines():
    save_problem()
    result = run(f"train {DATA} --epochs 2 --device cpu --threads 1")
    assert result.stdout == ""
    for phrase in ["60 rows, 40 features, 480 non-zeros", "multiclass", "CPU", "1 thread"]:
        assert phrase in result.stderr
    assert [line[:9] for line in result.stderr.splitlines() if "  loss" in line] == [
        "epoch 1/2",
        "epoch 2/2",
    ]
    assert "\x1b" not in result.stderr
    assert run(f"{DATA} --epochs 1 --validation-split 0 --quiet").stderr == ""


def test_threads_do_not_outnumber_the_cores():
    save_problem()
    one_core = {min(os.sched_getaffinity(0))}
    flags = f"{DATA} --epochs 1 --device cpu --threads 64"
    assert "1 thread\n" in run(flags, preexec_fn=lambda: os.sched_setaffinity(0, one_core)).stderr


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_profile_accounts_for_the_training_steps_and_changes_nothing(replicas):
    save_problem()
    flags = f"--epochs 2 --batch-size 9 --device cpu --replicas {replicas}"
    assert "profile" not in train(flags, "plain")
    result = train(f"{flags} --profile")
    assert Path("m").read_bytes() == Path("plain").read_bytes()
    assert result["profile"]["steps"] == 2 * 54 / 9
    parts = {part["name"]: part["seconds"] for part in result["profile"]["parts"]}
    assert min(parts.values()) > 0
    assert sum(parts.values()) < sum(epoch["seconds"] for epoch in result["epochs"])
    assert ("exchanging and waiting" in parts) == (replicas > 1)
    lines = run(f"{DATA} {flags} --profile").stdout.splitlines()
    assert [line.split("%  ")[1] for line in lines] == [*parts, "a step, on average over 12 steps"]
    assert run(f"{DATA} --epochs 0 --profile").stdout == ""


def test_a_terminal_gets_a_bar():
    save_problem()
    screen, terminal = pty.openpty()
    subprocess.run([PROGRAM, *DATA.split(), "--epochs", "1"], stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    while b"Saved" not in shown:
        shown += os.read(screen, 4096)
    os.close(screen)
    assert b"\r\x1b[Kepoch 1 [====" in shown
    assert b"\r\x1b[Kepoch 1/1  loss" in shown


def test_an_unnamed_model_overwrites_nothing():
    save_problem()
    Path("model.safetensors").write_text("precious")
    names = [report(f"{DATA} --epochs 1")["model"] for _ in range(2)]
    assert names == ["model-2.safetensors", "model-3.safetensors"]
    assert Path("model.safetensors").read_text() == "precious"
    assert len(list(Path().iterdir())) == 5


def test_bad_outputs_are_refused_before_training():
    save_problem()
    assert_refused(f"{DATA} --model absent/m", "absent/m", "No such file")
    assert_refused(f"{DATA} --model .", "a folder")
    assert_refused(f"{DATA} --model ./x.npz", "destroy an input")


def test_divergence_stops_the_run_and_spares_the_old_model():
    save_problem()
    train("--epochs 1")
    assert_refused(f"{DATA} --model m --lr 1e30 --batch-size 4", "epoch 1", "--lr", status=1)


@pytest.mark.unsanitized
def test_a_model_that_could_not_be_saved_is_not_trained():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    save_problem()
    train("--epochs 1")
    for flags in ["--model m", ""]:
        assert_refused(f"{DATA} {flags}", "cannot write", "ulimit -f", preexec_fn=limit_files)


def test_csv_predictions():
    _, y = save_problem()
    np.save("y.npy", y + 5)
    train("--epochs 3")
    text = run("predict --model m --data x.npz").stdout
    result = report("predict --model m --data x.npz --output p.csv")
    assert result == {"rows": 60, "outputs": 3, "output": "p.csv"}
    assert Path("p.csv").read_text() == text
    table = np.loadtxt("p.csv", np.float32, delimiter=",", skiprows=1)
    assert np.array_equal(table[:, 1:], predict())
    assert np.array_equal(table[:, 0], predict().argmax(axis=1) + 5)
    assert_refused("predict --model m --data x.npz --output p.txt", ".npy or .csv")
    assert_refused("predict --model m --data x.npz --json", "--output")


def test_data_must_have_the_models_columns():
    x, _ = save_problem()
    train("--epochs 1")
    scipy.sparse.save_npz("narrow.npz", x[:, :30])
    for flags in [
        "predict --model m --data narrow.npz",
        f"{DATA} --validation-data narrow.npz --validation-labels y.npy",
    ]:
        assert_refused(flags, "narrow.npz", "30 features", "takes 40")
