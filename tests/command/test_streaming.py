"""Data beyond --memory-limit. In the files' order, streaming must change no bit of a model."""

import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from safetensors.numpy import load_file

from harness import (
    PROGRAM,
    assert_refused,
    assert_same_tensors,
    forward,
    predict,
    report,
    run,
    save_problem,
    slow,
    untimed,
)
from launcher import Launcher, complaints, needs_mpi
from parts import cut, libsvm, save_libsvm_parts, save_parts

RUN = "--hidden 8 --epochs 2 --batch-size 7 --lr 0.01 --first-layer touched --threads 1"
LIMIT = "--memory-limit 24K"
PARTS = "--data xs --labels ys"
ROWS = 500
UNSANITIZED = pytest.mark.unsanitized


@pytest.fixture(autouse=True)
def scratch_here(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def problem(labels=lambda x, y: y):
    x, y = save_problem(ROWS)
    y = labels(x, y)
    save_parts("xs", cut(x))
    save_parts("ys", cut(y))
    return x, y


def content(name):
    return Path(name).read_bytes()


def scores(epochs):
    return [pytest.approx(untimed(epoch), rel=1e-9) for epoch in epochs]


def assert_trains_as_in_memory(flags, limit=LIMIT):
    flags = f"{flags} {RUN} --no-shuffle"
    expected = report(f"{flags} --model expected")
    assert "streamed" in run(f"{flags} {limit} --model m --history h.json").stderr
    assert content("m") == content("expected")
    found = json.loads(content("h.json"))
    assert [untimed(epoch) for epoch in found["epochs"]] == scores(expected["epochs"])


def tags(x, y):
    return (x[:, :6] > 0.3).astype(np.float32)


@pytest.mark.parametrize(
    ("labels", "flags"),
    [
        (lambda x, y: y, "--metrics auc,log_loss,recall@2 --dropout 0.2 --class-weights balanced"),
        (tags, "--normalize-rows --sample-weights w.npy --validate-every 25 --replicas 2"),
        pytest.param(
            lambda x, y: y > 0,
            "--split tail --metrics auc --l2 0.01 --penalize touched",
            marks=UNSANITIZED,
        ),
        pytest.param(
            lambda x, y: x @ np.arange(40.0), "--norm batch --schedule cosine", marks=UNSANITIZED
        ),
        pytest.param(
            lambda x, y: np.eye(3)[y], "--hash-features 16 --clip-norm 1", marks=UNSANITIZED
        ),
        pytest.param(lambda x, y: x.sign(), "--split history --task multilabel", marks=UNSANITIZED),
        pytest.param(lambda x, y: x.sign(), "--exclude-seen --loss multinomial", marks=UNSANITIZED),
    ],
)
def test_matrices_train_as_in_memory(labels, flags):
    problem(labels)
    np.save("w.npy", np.linspace(0, 2, ROWS))
    assert_trains_as_in_memory(
        f"{PARTS} {flags}", "--memory-limit 48K" if "w.npy" in flags else "--memory-limit 32K"
    )


@pytest.mark.parametrize("labels", ["xs", pytest.param("x.npz", marks=UNSANITIZED)])
def test_a_recommender_holds_out_the_same_history(labels):
    problem()
    assert_trains_as_in_memory(f"--data xs --labels {labels} --loss multinomial --normalize-rows")


@pytest.mark.parametrize(
    "form", ["names", *(pytest.param(f, marks=UNSANITIZED) for f in ("lists", "one"))]
)
def test_libsvm_trains_as_in_memory(form):
    x, y = save_problem(ROWS)
    x = scipy.sparse.hstack([np.eye(ROWS, 1, -300), x], "csr", np.float32)  # One row has index 0.
    labels = np.array(["3", "0,2", ""] if form == "lists" else ["7", "8", "nine"])[np.sort(y)]
    if form == "one":
        Path("parts").write_text(libsvm(x, labels, 0))
    else:
        save_libsvm_parts("parts", x, labels, 0)
    save_libsvm_parts("held", x[:, :30], labels, 0)
    assert_trains_as_in_memory("--data parts --validation-data held", "--memory-limit 48K")


def test_evaluate_and_predict_see_every_row_in_order():
    x, y = problem()
    save_libsvm_parts("wider", scipy.sparse.hstack([x, x[:, :5]], "csr"), y)
    run(f"{PARTS} {RUN} --model m")
    probabilities = forward(x)
    np.testing.assert_allclose(predict(LIMIT, "xs"), probabilities, atol=1e-5)
    assert np.array_equal(predict(f"{LIMIT} --top-k 1", "xs")[:, 0], probabilities.argmax(1))
    flags = f"evaluate --model m --data wider --index-base 1 {LIMIT}"
    messages = run(flags)
    assert f"Ignored {x[:, :5].nnz} non-zeros of wider, in 5 features" in messages.stderr
    assert f"loss {-np.log(probabilities[np.arange(ROWS), y]).mean():.4f}" in messages.stdout


def test_each_row_is_trained_on_once_an_epoch_in_an_order_that_the_seed_gives():
    """Under SGD on the absolute error, each visit moves a row's own weight by the same step."""
    save_parts("xs", cut(scipy.sparse.identity(ROWS, np.float32, "csr")))
    save_parts("ys", cut(np.full(ROWS, 1e6) + np.arange(ROWS) / 4))
    flags = (
        f"{PARTS} --memory-limit 16K --hidden none --loss huber --optimizer sgd --lr 1 "
        "--batch-size 10 --validation-split 0 --init start"
    )
    np.save("zeros.npy", np.linspace(0, 1, ROWS))
    run("--data xs --labels zeros.npy --hidden none --epochs 0 --model start")

    def moves(more):
        assert "streamed" in run(f"{flags} {more} --model m").stderr
        return (load_file("m")["layers.0.weight"] - load_file("start")["layers.0.weight"]).ravel()

    np.testing.assert_allclose(moves("--epochs 3"), 0.3, atol=1e-5)
    steps = moves("--epochs 1 --schedule cosine")  # Its rate tells when a row was visited.
    assert abs(np.corrcoef(steps, np.arange(ROWS))[0, 1]) < 0.3
    assert np.array_equal(steps, moves("--epochs 1 --schedule cosine"))
    assert not np.allclose(steps, moves("--epochs 1 --schedule cosine --seed 5"), atol=1e-3)


@UNSANITIZED
@pytest.mark.parametrize("flags", ["", "--sampled-softmax 2"])
def test_replicas_do_not_change_the_model(flags):
    problem()
    flags = f"{PARTS} {RUN} {LIMIT} --activation tanh {flags}"
    one = report(f"{flags} --model one")
    report(f"{flags.replace('--threads 1', '--replicas 3')} --model three")
    assert one["epochs"][1]["loss"] < one["epochs"][0]["loss"]
    assert_same_tensors("three", "one", 1e-5)


@UNSANITIZED
@needs_mpi
def test_ranks_draw_the_same_rows_from_parts_of_unequal_length():
    problem()
    flags = f"{PARTS} {RUN} {LIMIT} --activation tanh --metrics auc --shard-first-layer"
    expected = report(f"{flags} --model alone")["epochs"][-1]
    run(f"{flags} --epochs 1 --model m --resume")
    found = Launcher().report(f"{flags} --model m --resume", 3)["epochs"][-1]
    assert untimed(found) == pytest.approx(untimed(expected), rel=1e-4)
    assert_same_tensors("m", "alone", 1e-5)
    Launcher().run(f"predict --model m --data xs {LIMIT} --top-k 2 --output ranks.npy", 2)
    assert np.array_equal(np.load("ranks.npy"), predict("--top-k 2"))


@UNSANITIZED
@needs_mpi
@pytest.mark.parametrize(
    ("other", "named"),
    [
        ("--data changed", "the features"),
        pytest.param("--labels relabelled", "the labels", marks=slow),
        pytest.param("--memory-limit 28K", "--memory-limit", marks=slow),
        pytest.param("--memory-limit 1G", "--memory-limit", marks=slow),
    ],
)
def test_ranks_that_would_stream_other_rows_are_refused(other, named):
    x, y = problem()
    x.data[-9] += 1
    y[400] = (y[400] + 1) % 3
    save_parts("changed", cut(x))
    save_parts("relabelled", cut(y))
    flags = f"{PARTS} {RUN} {LIMIT}"
    messages = Launcher().run([flags, f"{flags} {other}"], status=2).stderr
    assert named in complaints(messages)[0]


@UNSANITIZED
def test_a_run_that_is_killed_inside_epochs_ends_with_the_same_bytes():
    problem()
    flags = f"{PARTS} {RUN} {LIMIT} --dropout 0.2 --patience 99"
    run(f"{flags} --model whole")
    flags += " --model m --checkpoint c --checkpoint-every 0 --resume"
    before = None
    for _ in range(4):
        with subprocess.Popen([PROGRAM, *flags.split(), "--quiet"]) as process:
            while process.poll() is None and (not Path("c").exists() or content("c") == before):
                pass
            process.kill()
        assert process.returncode == -signal.SIGKILL
        before = content("c")
    assert "--memory-limit" in run(flags.replace("24K", "32K"), 2).stderr
    assert report(flags)["resumed_steps"] >= 4
    assert content("m") == content("whole")


@pytest.mark.parametrize("labels", [lambda x, y: y, tags, lambda x, y: x @ np.arange(40.0)])
def test_inspect_reports_what_it_does_in_memory(labels):
    problem(labels)
    expected = report("inspect xs --labels ys")
    found = report(f"inspect xs --labels ys {LIMIT}")
    assert "streamed" in found["notes"].pop()
    assert found.pop("training_bytes") < expected.pop("training_bytes")
    assert found == expected


@pytest.mark.parametrize(
    ("ending", "labels_ending"),
    [("npz", "npy"), ("npy", "csv"), ("mtx", "txt"), ("svm.gz", "npy"), ("csv", "tsv")],
)
def test_convert_writes_what_it_does_in_memory(ending, labels_ending):
    problem()
    messages = [
        run(f"convert xs {x}.{ending} --labels ys --labels-output {x}-y.{labels_ending} {limit}")
        for x, limit in (("a", ""), ("b", LIMIT))
    ]
    assert "streamed" in messages[1].stderr
    assert content(f"a.{ending}") == content(f"b.{ending}")
    assert content(f"a-y.{labels_ending}") == content(f"b-y.{labels_ending}")


def test_parity_takes_streamed_rows():
    problem()
    assert run(f"parity {PARTS} {LIMIT} --hidden 8 --batch-size 7 --device cpu").stdout


@pytest.mark.parametrize(
    ("data", "labels", "phrase"),
    [
        (lambda x, y: x[:, :3].sign(), lambda x, y: x, "not swapped"),
        (lambda x, y: x, lambda x, y: y[:40], "transposed"),
    ],
)
def test_warnings_and_hints_are_those_of_data_in_memory(data, labels, phrase):
    x, y = save_problem(4 * ROWS)
    scipy.sparse.save_npz("data.npz", data(x, y))
    save_parts("labels", [labels(x, y)[: len(y) // 2], labels(x, y)[len(y) // 2 :]])
    flags = [PROGRAM, *f"--data data.npz --labels labels {RUN} --quiet --model m".split()]
    expected, found = (
        subprocess.run(flags + limit, capture_output=True, text=True, check=False).stderr
        for limit in ([], ["--memory-limit", "96K"])
    )
    assert phrase in expected
    assert found == expected


def test_what_cannot_be_streamed_is_refused():
    x, y = problem()
    assert_refused(f"{PARTS} {LIMIT} --batch-size 400", "--batch-size", "raise --memory-limit")
    scipy.sparse.save_npz("columns.npz", x.tocsc())
    assert_refused(f"--data columns.npz --labels ys {LIMIT}", "columns.npz: ", "split it")
    save_parts("ids", [f"user,item\n{f'u{n},a{n}{chr(10)}' * 2}" for n in range(40)])
    assert_refused("--data ids --labels ids --memory-limit 1K", "cannot be streamed")
    gaps = np.where(np.arange(ROWS) == 210, np.nan, y)
    save_parts("gaps", cut(gaps))
    assert_refused(f"--data xs --labels gaps {LIMIT}", "row 10 of gaps/part-5 has no label")
    np.save("short.npy", y[1:])
    assert_refused(f"--data xs --labels short.npy {LIMIT}", "499 labels", "500 rows")
    np.save("w.npy", -np.arange(ROWS) // 400.0)
    assert_refused(f"{PARTS} {LIMIT} --sample-weights w.npy", "w.npy: ", "row 1 is -1")


@UNSANITIZED
def test_a_disk_that_cannot_hold_the_copy_is_named():
    problem()
    absent = {**os.environ, "TMPDIR": "absent"}
    assert_refused(f"{PARTS} {LIMIT}", "absent: ", "Set TMPDIR", status=1, env=absent)

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    assert_refused(f"{PARTS} {LIMIT}", "cannot write", status=1, preexec_fn=limit_files)
