"""Models and unfinished checkpoints that earlier releases stored still open, predict and resume.

The files under tests/releases must never be written again. To add a release, build its command and
run `SPARSETRAIN=COMMAND python tests/command/test_releases.py tests/releases/VERSION`.
"""

import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from safetensors import safe_open
from safetensors.numpy import load_file

from harness import OLD_DEFAULTS, PROGRAM, ROOT, assert_same_tensors, report, run
from parts import libsvm

ROWS = 480
RUN = "--hidden 4 --activation tanh --batch-size 8 --epochs 3 --patience 99 --threads 1"
RUN += " --device cpu --validate-every 20"
STREAMED = "--memory-limit 16K"
ITEMS = "--loss multinomial --input-dropout 0.3 --normalize-rows"
TOP = "--top-k 3 --exclude-seen"

# The flags of train, and of predict.
CASES = {
    "random": ("--data x.npz --labels classes.npy", "--data x.npz"),
    "tail": (
        "--data x.npz --labels amounts.npy --split tail --norm batch --optimizer sgd "
        "--momentum 0.9 --first-layer dense --sample-weights weights.npy --schedule cosine",
        "--data x.npz",
    ),
    "separate": (
        "--data x.svm --validation-data x.svm --norm layer --optimizer adamw --l2 0.001",
        "--data x.svm",
    ),
    "history": (f"--data x.npz --labels x.npz {ITEMS}", f"--data x.npz {TOP}"),
    "sampled": (f"--data x.npz --labels x.npz {ITEMS} --sampled-softmax 5", f"--data x.npz {TOP}"),
    "ids": (f"--data log.csv --labels log.csv {ITEMS}", f"--data log.csv {TOP}"),
    "hashed": ("--data x.svm --hash-features 32 --optimizer adagrad", "--data x.svm"),
    "hashed-ids": ("--data log.csv --labels users.csv --hash-features 32", "--data log.csv"),
    "streamed-random": (f"--data parts {STREAMED} --class-weights balanced", "--data x.svm"),
    "streamed-tail": (f"--data x.npz --labels amounts.npy --split tail {STREAMED}", "--data x.npz"),
    "streamed-hashed": (f"--data parts --hash-features 32 {STREAMED}", "--data x.svm"),
    "streamed-history": (
        f"--data x.npz --labels x.npz {ITEMS} --sampled-softmax 5 {STREAMED}",
        f"--data x.npz {TOP}",
    ),
}
CASES = {
    name: (f"{training} --lr 0.05", predicting) for name, (training, predicting) in CASES.items()
}
CASES["unscaled"] = ("--data large.npz --labels prices.npy", "--data large.npz")

stored = pytest.mark.parametrize(
    "case",
    sorted(path.with_suffix("") for path in (ROOT / "tests/releases").glob("*/*.checkpoint")),
    ids=lambda case: f"{case.parent.name}/{case.name}",
)


def save_data():
    """By arithmetic alone, since a library's random numbers may change."""
    rows = np.arange(ROWS)
    columns = np.stack([rows % 7, 7 + rows * 5 % 13, 20 + rows * rows % 11, 31 + rows // 3 % 17], 1)
    values = 1 + (rows[:, None] + columns) % 3 / 2
    x = scipy.sparse.csr_matrix((values.ravel(), (rows.repeat(4), columns.ravel())))
    classes = (rows % 7 + (rows * rows % 29 > 17)) % 3
    scipy.sparse.save_npz("x.npz", x)
    np.save("classes.npy", classes * 10 - 1)
    np.save("amounts.npy", rows % 7 / 4 + rows % 5 / 8)
    scipy.sparse.save_npz("large.npz", x * 32)
    np.save("prices.npy", rows % 7 * 10.5)
    np.save("weights.npy", 1 + rows % 3 / 2)
    lines = libsvm(x, np.array(["ham", "spam"])[classes % 2]).splitlines(keepends=True)
    Path("x.svm").write_text("".join(lines))
    Path("parts").mkdir()
    for part in range(4):
        Path(f"parts/part-{part}").write_text("".join(lines[part * 120 : part * 120 + 120]))
    events = [f"u{row},item {item},{1 + item % 5}\n" for row in rows for item in columns[row]]
    Path("log.csv").write_text("user,item,rating\n" + "".join(events))
    users = [f"u{row},{'abc'[classes[row]]}\n" for row in rows]
    Path("users.csv").write_text("user,label\n" + "".join(users))


def first_predictions(model, flags):
    text = run(f"predict --model {model} {flags} --device cpu").stdout
    return list(csv.reader(io.StringIO(text)))[:7]


def as_number(field):
    try:
        return pytest.approx(float(field), rel=1e-5, abs=1e-7)
    except ValueError:
        return field


def losses(history):
    return [epoch["loss"] for epoch in history["epochs"]] + [
        validation["val_loss"] for validation in history["validations"]
    ]


def expected_of(case):
    return json.loads((case.parent / "expected.json").read_text())[case.name]


def test_each_case_has_been_recorded():
    assert {path.stem for path in (ROOT / "tests/releases").glob("*/*.checkpoint")} == set(CASES)


@stored
def test_a_model_predicts_what_it_did(case):
    save_data()
    shutil.copy(f"{case}.safetensors", "m")
    actual = first_predictions("m", CASES[case.name][1])
    for line, expected in zip(actual, expected_of(case)["predictions"], strict=True):
        assert list(map(as_number, line)) == [
            field if isinstance(as_number(field), str) else float(field) for field in expected
        ]


@stored
def test_a_checkpoint_resumes_to_the_model_of_the_unbroken_run(case):
    save_data()
    shutil.copy(f"{case}.checkpoint", "m.checkpoint")
    expected = expected_of(case)
    resumed = report(f"{CASES[case.name][0]} {RUN} --model m --resume")
    assert 0 < resumed["resumed_steps"] == expected["stopped_at"] < resumed["steps"]
    assert resumed["best_step"] == expected["best_step"]
    assert losses(resumed) == pytest.approx(expected["losses"], rel=1e-4)
    assert_same_tensors("m", f"{case}.safetensors", 1e-4)


@stored
def test_the_changelogs_flags_bring_back_the_old_defaults(case):
    save_data()
    split = "--split auto" if "multinomial" in CASES[case.name][0] else ""
    result = report(
        f"{OLD_DEFAULTS} --schedule constant {split} {CASES[case.name][0]} {RUN} --model m"
    )
    # Ids hash, and histories split, as they did only in the release's own files.
    if case.name != "hashed-ids" and not split:
        assert losses(result) == pytest.approx(expected_of(case)["losses"], rel=1e-4)
    assert result["steps"] > expected_of(case)["stopped_at"]


@stored
def test_retraining_starts_from_either(case):
    save_data()
    flags = f"{CASES[case.name][0]} --device cpu --batch-size 8"
    shutil.copy(f"{case}.safetensors", "model")
    shutil.copy(f"{case}.checkpoint", "checkpoint")
    run(f"{flags} --init model --epochs 0 --model m")
    np.testing.assert_equal(load_file("m"), load_file("model"))
    messages = run(f"{flags} --init checkpoint --epochs 1 --model m").stderr
    assert f"goes on from step {expected_of(case)['stopped_at']}" in messages


def test_a_checkpoint_keeps_its_keys():
    """Many are the names of C++ members, which a renaming would change unseen."""
    save_data()
    run(f"{CASES['random'][0]} {RUN} --model m --checkpoint c")
    with safe_open("c", "np") as file:
        description = json.loads(file.metadata()["sparsetrain_checkpoint"])
    position = description["position"]
    for fields, keys in [
        (
            description["counters"],
            "steps_done batches_done beta1_power beta2_power momentum_product momentum_power "
            "log_kept loss_scale finite_steps dropped_steps dropped_batches first_decay "
            "second_decay",
        ),
        (
            position,
            "earlier_epochs earlier_steps earlier_batches steps finished planned_end "
            "planned_epochs tally seconds awaits_review best best_step plateau plateaus",
        ),
        (position["tally"], "rows loss correct squared_error absolute_error stated_cells"),
        (position["best"], "has_looked least_badness waited"),
    ]:
        assert set(fields) == set(keys.split())


def stop_inside_an_epoch(flags, steps_an_epoch):
    """Leaves m.checkpoint, and returns its step. A checkpoint after each step slows the run."""
    command = [PROGRAM, *flags.split(), "--model", "m", "--checkpoint-every", "1e-9"]
    while True:
        Path("m.checkpoint").unlink(missing_ok=True)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert any(line.startswith("epoch 2/") for line in process.stderr)
            time.sleep(0.01)
            process.send_signal(signal.SIGTERM)
            process.communicate()
        with safe_open("m.checkpoint", "np") as file:
            step = json.loads(file.metadata()["sparsetrain_checkpoint"])["position"]["steps"]
        if step % steps_an_epoch != 0:
            return step


def record(folder):
    folder.mkdir(parents=True)
    os.chdir(tempfile.mkdtemp())
    save_data()
    lines = []
    for name, (training, predicting) in CASES.items():
        flags = f"{training} {RUN}"
        result = run(f"{flags} --model whole --json")
        assert ("streamed" in result.stderr) == name.startswith("streamed")
        history = json.loads(result.stdout)
        expected = {
            "stopped_at": stop_inside_an_epoch(flags, history["epochs"][0]["step"]),
            "best_step": history["best_step"],
            "losses": losses(history),
            "predictions": first_predictions("whole", predicting),
        }
        lines.append(f'"{name}": {json.dumps(expected)}')
        shutil.copy("whole", folder / f"{name}.safetensors")
        shutil.copy("m.checkpoint", folder / f"{name}.checkpoint")
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
