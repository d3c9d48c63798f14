"""Checkpoints, signals and resuming."""

import fcntl
import json
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from safetensors.numpy import load_file, save_file

from harness import (
    DATA,
    OLD_DEFAULTS,
    PROGRAM,
    assert_refused,
    report,
    run,
    save_problem,
    train,
    untimed,
)
from live_runs import (
    PIPE_BYTES,
    RUN,
    content,
    interrupt,
    metadata,
    position,
    running,
    small_pipe,
    temporary_files,
    with_faults,
    without_times,
)


@pytest.mark.unsanitized
def test_a_run_killed_at_50_random_moments_ends_with_the_same_bytes():
    save_problem(1200, 1500, density=0.01, noise=0.3)
    flags = (
        f"{DATA} --hidden 16,8 --dropout 0.2 --batch-size 8 --lr 0.01 --first-layer touched "
        "--epochs 8 --patience 999 --validate-every 100 --schedule cosine --warmup-steps 50 "
        "--threads 2"
    )
    whole = report(f"{flags} --model whole")
    flags += " --model m --resume --checkpoint-every 0.0005"
    moments = random.Random(0)
    kills, kills_in_writes, steps = 0, 0, []

    def finish():
        looks = report(flags)["validations"]
        assert list(map(untimed, looks)) == list(map(untimed, whole["validations"]))
        assert content("m") == content("whole")
        assert temporary_files() == []
        os.remove("m.checkpoint")

    while kills < 50:
        with running(flags, "Training on") as (process, _):
            time.sleep(moments.uniform(0, 0.02))
            while kills % 3 == 0 and process.poll() is None and not temporary_files():
                pass
            process.kill()
            kills += process.wait() == -signal.SIGKILL
        kills_in_writes += len(temporary_files())
        assert len(temporary_files()) <= 1
        if Path("m.checkpoint").exists():
            steps.append(position("m.checkpoint")["steps"])
            if position("m.checkpoint")["finished"]:
                finish()
    finish()
    assert kills_in_writes > 0
    assert any(step % 135 and step % 100 for step in steps)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR2, signal.SIGXCPU])
def test_a_signal_saves_and_tells_how_to_go_on(number):
    save_problem()
    flags = f"{DATA} {RUN} --epochs 90 --model"
    run(f"{flags} whole")
    Path("it's.checkpoint").write_text("precious")
    command = interrupt(f"{flags} it's --history h.json", number)
    history = json.loads(content("h.json"))
    assert history["interrupted"]
    assert history["steps"] == position("it's-2.checkpoint")["steps"] >= 8
    assert not Path("it's").exists()
    subprocess.run(command, shell=True, check=True, capture_output=True)
    assert content("it's") == content("whole")
    assert content("it's.checkpoint") == b"precious"
    assert not Path("it's-2.checkpoint").exists()
    assert len(json.loads(content("h.json"))["epochs"]) == 90


def test_a_second_signal_exits_at_once():
    save_problem()
    reading, writing = small_pipe()
    os.write(writing, bytes(PIPE_BYTES))  # So the run hangs when it prints its result.
    with running(f"{DATA} {RUN} --json", "epoch 1/", stdout=writing) as (process, messages):
        process.send_signal(signal.SIGTERM)
        assert any(b"--resume" in line for line in messages)
        time.sleep(0.25)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 128 + signal.SIGINT
    os.close(reading)
    os.close(writing)


@pytest.mark.unsanitized
def test_an_unfinished_run_and_other_files_are_never_overwritten():
    save_problem()
    interrupt(f"{DATA} {RUN} --checkpoint c")
    assert_refused(f"{DATA} {RUN} --checkpoint c", "c: ", "unfinished", "--resume")
    train(f"{RUN} --checkpoint c --resume")
    assert train("--checkpoint c --epochs 1")["resumed_steps"] == 0
    assert_refused(f"{DATA} --checkpoint m", "no checkpoint")
    assert_refused(f"{DATA} --checkpoint m --resume", "not a checkpoint", "--init")
    assert_refused(f"{DATA} --checkpoint y.npy", "destroy an input")
    assert_refused(f"{DATA} --checkpoint c --init c", "destroy an input")
    assert_refused(f"{DATA} --checkpoint new --model ./new", "two of")
    assert_refused(f"{DATA} --checkpoint absent/c", "absent/c", "No such file")
    assert_refused("predict --data x.npz --model c", "checkpoint", "--epochs 0")


@pytest.mark.parametrize(
    "flags",
    [
        "--schedule plateau --decay-patience 1 --decay-factor 0.5",
        "--sampled-softmax 2 --optimizer adamw --norm batch --monitor loss",
        "--optimizer sgd --momentum 0.9 --precision fp16 --schedule step --decay-every 2",
    ],
)
def test_more_epochs_go_on_as_one_run_would(flags):
    save_problem(classes=20, noise=3)
    whole = train(f"{RUN} {flags} --epochs 7", "whole")
    assert train(f"{RUN} {flags} --epochs 3 --resume")["resumed_steps"] == 0
    resumed = train(f"{RUN} {flags} --epochs 7 --resume")
    assert resumed["resumed_steps"] == 12
    assert without_times(resumed) == without_times(whole)
    assert content("m") == content("whole")


def test_resuming_a_finished_run_only_saves_its_model():
    save_problem(noise=3)
    flags = "--hidden 8 --lr 0.05 --resume"
    first = train(flags)
    assert first["stopped_early"]
    model, checkpoint = content("m"), content("m.checkpoint")
    assert load_file("m.checkpoint")["best.layers.1.bias"].tobytes() in model
    os.remove("m")
    assert train(flags) == {**first, "resumed_steps": first["steps"]}
    assert (content("m"), content("m.checkpoint")) == (model, checkpoint)
    assert len(train(f"{flags} --patience 5")["epochs"]) >= len(first["epochs"]) + 2


@pytest.mark.parametrize("path", ["dense", "touched"])
def test_a_run_resumes_on_other_replicas(path):
    save_problem(density=0.05)
    flags = f"--hidden 8,4 --activation tanh --batch-size 16 --lr 0.01 --first-layer {path}"
    flags += " --validation-split 0"
    train(f"{flags} --epochs 3", "whole")
    for epochs, hardware in enumerate(
        ["3 --shard-first-layer", "4 --no-shard-first-layer", "2 --shard-first-layer"], 1
    ):
        result = train(f"{flags} --epochs {epochs} --resume --replicas {hardware}")
        assert result["resumed_steps"] == 4 * (epochs - 1)
    for name, expected in load_file("whole").items():
        np.testing.assert_allclose(load_file("m")[name], expected, atol=1e-5)


def test_resuming_names_what_differs():
    x, y = save_problem()
    train("--epochs 2 --lr 0.001 --resume")
    resume = f"{DATA} --model m --lr 0.001 --resume"
    assert_refused(
        f"{resume} --hidden 9 --optimizer adagrad --lr 0.5 --seed 4 --batch-size 5",
        "m.checkpoint",
        "--hidden 256 (now 9)",
        "--optimizer adam (now adagrad)",
        "--lr 0.001 (now 0.5)",
        "--seed 0 (now 4)",
        "--batch-size 54 (now 5)",
    )
    assert_refused(f"{resume} --epochs 1", "--epochs 2 or more")
    np.save("y.npy", y[::-1])
    assert_refused(resume, "with other labels,")
    np.save("y.npy", y)
    x.data[-1] *= 2
    scipy.sparse.save_npz("x.npz", x)
    assert_refused(resume, "with other features.")


@pytest.mark.unsanitized
def test_a_full_disk_leaves_the_previous_checkpoint_whole():
    save_problem()
    train(f"{RUN} --epochs 4", "whole")
    train(f"{RUN} --epochs 2 --resume")
    size = len(content("m.checkpoint"))
    earlier = content("m.checkpoint")
    for room in [size // 2, size - 1]:
        failed = run(
            f"{DATA} {RUN} --epochs 4 --resume --model m",
            1,
            preexec_fn=lambda room=room: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        )
        assert "sparsetrain: m.checkpoint: cannot write" in failed.stderr
        assert (content("m"), content("m.checkpoint")) == (content("whole"), earlier)
        os.remove("m")
    train(f"{RUN} --epochs 4 --resume")
    assert content("m") == content("whole")


def test_damaged_checkpoints_are_refused():
    save_problem()
    train(f"{RUN} --epochs 2 --checkpoint c")
    whole, tensors, fields = content("c"), load_file("c"), metadata("c")
    data_start = 8 + int.from_bytes(whole[:8], "little")

    def flipped(place):
        return whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]

    resume = f"{DATA} {RUN} --checkpoint c --resume"
    for damaged, phrase in [
        (flipped(data_start), "checksum"),
        (flipped(len(whole) - 4), "checksum"),
        (whole.replace(b'steps\\":8', b'steps\\":9'), "checksum"),
        (whole[:-1], "ends before"),
        (whole[:100], "cut short"),
    ]:
        Path("c").write_bytes(damaged)
        assert_refused(resume, "c: ", phrase)
    del tensors["layers.0.weight.last_steps"]
    save_file(tensors, "c", fields)
    assert_refused(f"{DATA} --init c", "no tensor layers.0.weight.last_steps")
    save_file(tensors, "c", {"sparsetrain_checkpoint": '{"format_version": 3}'})
    assert_refused(resume, "Upgrade")


def test_a_checkpoint_of_format_version_1_still_resumes():
    """The file stands inside an epoch, past its best weights. It must never be written again."""
    rows = np.arange(60)
    columns = np.concatenate([rows % 7, 7 + rows * 5 % 23])
    x = scipy.sparse.csr_matrix((np.ones(120), (np.tile(rows, 2), columns)))
    scipy.sparse.save_npz("x.npz", x)
    np.save("y.npy", rows * rows % 11 % 3)
    flags = (
        "--hidden 8 --activation tanh --batch-size 4 --lr 0.05 --epochs 4 --patience 99 "
        "--validate-every 10"
    )
    whole = train(f"{flags} {OLD_DEFAULTS}", "whole")
    Path("m.checkpoint").write_bytes(content(Path(__file__).parent / "version-1.checkpoint"))
    assert load_file("m.checkpoint")["layers.0.weight.last_steps"].min() < 0
    resumed = train(f"{flags} --resume")
    assert resumed["best_step"] == whole["best_step"] < resumed["resumed_steps"] < whole["steps"]
    for key, score in [("epochs", "loss"), ("validations", "val_loss")]:
        expected = [entry[score] for entry in whole[key]]
        assert [entry[score] for entry in resumed[key]] == pytest.approx(expected, rel=1e-4)
    for name, expected in load_file("whole").items():
        np.testing.assert_allclose(load_file("m")[name], expected, atol=1e-4)


def test_only_abandoned_temporary_files_are_removed():
    save_problem()
    kept = ["m.2024-01.tmp", "m.sparsetrain-1-0.tmp", "other.sparsetrain-2-0.tmp"]
    for name in [
        *kept,
        "m.sparsetrain-2-0.tmp",
        "m.checkpoint",
        "m.checkpoint.sparsetrain-2-0.tmp",
    ]:
        Path(name).touch()
    with open(kept[1], "wb") as being_written:
        fcntl.flock(being_written, fcntl.LOCK_EX)
        train("--epochs 0")
    assert sorted(temporary_files()) == kept


def test_divergence_spares_the_last_good_checkpoint():
    x, _ = save_problem()
    x.data[x.indptr[40] : x.indptr[41]] = 3e38
    scipy.sparse.save_npz("x.npz", x)
    flags = f"{DATA} --model m --batch-size 4 --no-shuffle --validation-split 0"
    flags += f" --lr 0.001 {OLD_DEFAULTS}"
    message = run(f"{flags} --checkpoint-every 0 --quiet", 1).stderr
    assert "epoch 1, at step 11" in message
    assert "checkpoint, of step 10, is m.checkpoint" in message
    assert position("m.checkpoint")["steps"] == 10
    assert not Path("m").exists()
    train("--init m.checkpoint --epochs 0 --validation-split 0")
    assert_refused(f"{flags} --precision fp16", "step 11", "bf16", status=1)


def test_a_long_run_checkpoints_itself_and_after_a_kill_says_how_to_go_on():
    save_problem()
    flags = f"{DATA} {RUN} --epochs 400 --model"
    run(f"{flags} whole", **with_faults(clock_rate=1000))
    assert not Path("whole.checkpoint").exists()
    for more in "--no-checkpoint", "":
        with running(f"{flags} m {more}", "epoch 1/", **with_faults(clock_rate=1000)) as (
            _,
            messages,
        ):
            time.sleep(0.2)  # The run sees over three minutes.
            assert any(b"epoch 150/" in line for line in messages)
        assert Path("m.checkpoint").exists() == (not more)
    refused = run(f"{flags} m", 2).stderr
    assert "m.checkpoint: it holds an unfinished run" in refused and "--resume" in refused
    assert 0 < report(f"{flags} m --resume")["resumed_steps"] < 1600
    assert content("m") == content("whole")
    assert sorted(os.listdir()) == ["m", "whole", "x.npz", "y.npy"]


def test_two_live_runs_share_neither_a_checkpoint_nor_a_model():
    save_problem()
    with running(
        f"{DATA} {RUN} --epochs 999 --model m --checkpoint c --checkpoint-every 600 --resume",
        "epoch 1/",
    ):
        assert_refused(f"{DATA} --seed 2 --model other --checkpoint c --resume", "c: another run")
        assert_refused(f"{DATA} --seed 2 --model ./m", "m: another run")
    train("--epochs 1 --checkpoint c")


def test_resume_finds_the_checkpoint_of_its_own_run():
    save_problem()
    flags = f"{DATA} {RUN} --epochs 90"
    for seed in 1, 2:
        interrupt(f"{flags} --seed {seed}")
    steps = position("model.safetensors-2.checkpoint")["steps"]
    said = run(f"{flags} --seed 2 --resume").stderr
    assert f"Resuming model.safetensors-2.checkpoint after step {steps}" in said
    assert [name for name in os.listdir() if "checkpoint" in name] == [
        "model.safetensors.checkpoint"
    ]


def test_a_signal_while_loading_ends_the_run_and_leaves_nothing():
    os.mkfifo("x.svm")
    command = [PROGRAM, "--data", "x.svm", "--model", "m"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process, open("x.svm", "w"):
        process.terminate()
        assert b"stopped by a signal" in process.communicate(timeout=60)[1]
    assert process.returncode == -signal.SIGTERM
    assert os.listdir() == ["x.svm"]


def test_a_signal_is_acknowledged_even_when_quiet():
    save_problem()
    flags = f"{DATA} {RUN} --epochs 99999999 --patience 99999999 --quiet --checkpoint c"
    command = [PROGRAM, *flags.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not Path("c").exists():
            time.sleep(0.01)
        process.terminate()
        lines = process.communicate(timeout=60)[1].splitlines()
    assert lines[0].startswith("Received a signal")
    assert lines[1].startswith("Stopped after step")


def test_a_checkpoints_description_does_not_grow_with_its_epochs():
    save_problem()
    sizes = []
    for epochs in 50, 400:
        train(f"{RUN} --epochs {epochs} --validate-every 2 --resume")
        sizes.append(len(metadata("m.checkpoint")["sparsetrain_checkpoint"]))
    assert sizes[1] < sizes[0] + 200
    assert len(train(f"{RUN} --epochs 400 --validate-every 2 --resume")["validations"]) == 800
