"""A run's result outlives divergence and failed saves, and destroys nothing else."""

import json
import os
import re
import resource
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from harness import (
    DATA,
    PROGRAM,
    assert_refused,
    assert_same_tensors,
    predict,
    report,
    run,
    save_problem,
    train,
)
from live_runs import RUN, content, interrupt, running, with_faults

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act for another user")
LONG = f"{DATA} {RUN} --epochs 200"  # More lines than the pipe holds, so it waits to be read.


def mode(name):
    return stat.S_IMODE(os.stat(name).st_mode)


def test_a_late_divergence_saves_the_best_weights_and_the_history():
    x, _ = save_problem()
    np.save("y.npy", x @ np.linspace(-1, 1, 40))
    flags = f"{DATA} --optimizer sgd --lr 20 --warmup-steps 300 --batch-size 8"
    flags += " --dropout 0 --patience 99"
    failed = run(f"{flags} --model m --history h.json --quiet", 1)
    history = json.loads(content("h.json"))
    assert history["diverged"] and history["model"] == "m"
    assert "Saved m\n" in failed.stderr and "NaN or infinite" in failed.stderr
    assert 0 < history["best_epoch"] < len(history["epochs"])
    run(f"{flags} --model best --epochs {history['best_epoch']}")
    assert_same_tensors("m", "best", 0)

    train("--epochs 1")
    yesterdays = content("m")
    assert report(f"{flags} --model m", status=1)["model"] == "m-2"
    assert content("m") == yesterdays


def test_a_model_whose_folder_has_gone_is_saved_elsewhere():
    save_problem()
    run(f"{LONG} --model whole")
    os.mkdir("out")
    with running(f"{LONG} --model out/m --history out/h.csv", "epoch 1/") as (process, messages):
        shutil.rmtree("out")
        said = messages.read().decode()
        assert process.wait() == 1
    model, history = re.findall(r"Saved it as (\S+) instead", said)
    assert content(model) == content("whole")
    assert len(content(history).splitlines()) == 201
    assert mode(Path(model).parent) == 0o700


def test_so_is_the_checkpoint_of_an_interrupted_run():
    save_problem()
    run(f"{LONG} --model whole")
    os.mkdir("out")
    with running(f"{LONG} --model m --checkpoint out/c --checkpoint-every 600", "epoch 1/") as (
        process,
        messages,
    ):
        shutil.rmtree("out")
        process.send_signal(signal.SIGTERM)
        (command,) = [line for line in messages.read().decode().splitlines() if "--resume" in line]
        assert process.wait() == 1
    subprocess.run(command, shell=True, check=True, capture_output=True)
    assert content("m") == content("whole")


def test_a_failed_periodic_checkpoint_does_not_end_the_run():
    save_problem()
    os.mkdir("out")
    with running(f"{LONG} --model m --checkpoint out/c --checkpoint-every 0", "epoch 1/") as (
        process,
        messages,
    ):
        os.rename("out", "away")
        assert any(b"Training goes on without" in line for line in messages)
        os.rename("away", "out")
        messages.read()
        assert process.wait() == 0
    assert report("inspect out/c")["finished"]


@pytest.mark.unsanitized
def test_a_checkpoint_that_cannot_fit_is_refused_before_training():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    save_problem()
    run(f"{DATA} --epochs 1 --model m", preexec_fn=limit_files)
    assert_refused(
        f"{DATA} --model m --checkpoint c", "c: cannot write its", preexec_fn=limit_files
    )


def test_a_store_that_only_appends_takes_every_file():
    save_problem()
    files = f"{DATA} {RUN} --epochs 3 --model {{0}} --checkpoint {{0}}.c --history {{0}}.csv"
    run(files.format("whole"))
    for _ in range(2):
        run(files.format("m"), **with_faults(object_store=1))
    run("predict --model m --data x.npz --output q.npy", **with_faults(object_store=1))
    assert content("m") == content("whole")
    assert report("inspect m.c") == report("inspect whole.c")
    np.testing.assert_array_equal(np.load("q.npy"), predict())
    assert not list(Path().glob("*.sparsetrain-*"))


def test_no_output_replaces_a_file_of_another_kind():
    save_problem()
    train("--epochs 1 --checkpoint c --history h.json")
    for name in "precious.npz", "precious.json":
        shutil.copy("x.npz", name)
    shutil.copy("y.npy", "precious.npy")
    Path("precious.csv").write_text("id,class\n1,a\n")
    Path("c.toml").write_text("epochs = 1\n")
    for name in "precious.npz", "precious.npy", "c", "h.json":
        assert_refused(f"{DATA} --model {name}", f"{name}: ", "no model")
    assert_refused(f"{DATA} --config c.toml --model c.toml", "destroy an input")
    assert_refused(f"{DATA} --init c --model c", "c: ", "no model")
    for name in "precious.csv", "precious.json":
        assert_refused(f"{DATA} --history {name}", f"{name}: ", "no history")
    for name in "precious.csv", "precious.npy":
        assert_refused(f"predict --model m --data x.npz --output {name}", "no predictions")

    Path("empty").touch()
    train("--epochs 1 --history h.json", "empty")
    for flags in "", "--top-k 2", "--logits", "":
        for name in "p.csv", "p.npy":
            run(f"predict --model m --data x.npz --output {name} {flags}")


def test_a_private_model_stays_private_and_so_is_its_checkpoint():
    save_problem()
    Path("m").touch(0o600)
    train("--epochs 1 --checkpoint c")
    interrupt(f"{LONG} --model m")
    assert [mode(name) for name in ("m", "c", "m.checkpoint")] == [0o600] * 3


@needs_root
def test_a_replaced_file_keeps_its_owner():
    save_problem()
    Path("m").touch(0o400)
    os.chown("m", 1234, 1235)
    train("--epochs 1")
    assert (os.stat("m").st_uid, os.stat("m").st_gid, mode("m")) == (1234, 1235, 0o400)


@needs_root
def test_another_users_file_in_a_sticky_folder_is_refused_before_training():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o1777)
        Path(folder, "m").touch()
        command = [shutil.copy(PROGRAM, folder), "--data", "absent", "--model", "m"]
        said = subprocess.run(command, cwd=folder, user=1234, capture_output=True, text=True).stderr
    assert "m: cannot replace it: it belongs to another user" in said


def test_links_are_followed_even_to_files_that_do_not_exist_yet():
    save_problem()
    os.mkdir("big")
    for name in "m", "c":
        os.symlink(f"big/{name}", name)
    train("--epochs 1 --checkpoint c")
    assert sorted(os.listdir("big")) == ["c", "m"]
    assert Path("m").is_symlink() and Path("c").is_symlink()
