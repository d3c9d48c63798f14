"""Ranks that disagree, fail, die, freeze or are told to stop."""

import json
import os
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from harness import DATA, PROGRAM, assert_refused, report, run, save_problem, slow, train
from launcher import ONE_HOST, Launcher, complaints, needs_mpi, pid_of, two_hosts

pytestmark = needs_mpi
MPI = Launcher()
RUN = f"{DATA} --device cpu --hidden 8 --batch-size 3 --patience 9999999 --shard-first-layer"
ENDLESS = f"{RUN} --model m --epochs 9999999"
DEADLINE = 30  # seconds


@pytest.fixture(autouse=True)
def problem(in_empty_folder):
    return save_problem(400, features=900, density=0.01)


def complaint_of(flags, status=2, launcher=MPI):
    (complaint,) = complaints(launcher.run(flags, status=status).stderr)
    return complaint


def assert_resumes_to_the_same_bytes(checkpoint, ranks):
    with safe_open(checkpoint, "np") as file:
        position = json.loads(file.metadata()["sparsetrain_checkpoint"])["position"]
        epochs = len(file.get_tensor("history.epochs"))
    flags = f"{RUN} --epochs {epochs + 2}"
    resumed = MPI.run(f"{flags} --model m --checkpoint {checkpoint} --resume", ranks)
    assert f"step {position['steps']}" in resumed.stderr
    MPI.run(f"{flags} --model unbroken", ranks)
    assert Path("m").read_bytes() == Path("unbroken").read_bytes()


def test_ranks_that_differ_are_refused_with_all_that_differs(problem):
    np.save("other.npy", np.roll(problem[1], 1))
    whole = RUN.replace("--shard", "--no-shard")
    complaint = complaint_of([whole, whole, f"{whole} --lr 0.5 --labels other.npy"])
    for phrase in ["rank 2 on", "--lr (0.5, not 0.0", "the labels"]:
        assert phrase in complaint


@pytest.mark.parametrize(
    ("odd", "phrase"), [("--lr 0.5", "--lr (0.5, not"), ("--labels other.npy", "the labels")]
)
def test_ranks_that_divide_the_data_are_refused_too(problem, odd, phrase):
    np.save("other.npy", np.roll(problem[1], 1))
    assert phrase in complaint_of([RUN, f"{RUN} {odd}"])


@slow
def test_ranks_that_score_other_models_are_refused():
    train("--hidden 4 --epochs 0", "one")
    train("--hidden 4 --epochs 0 --seed 1", "other")
    flags = [f"evaluate {DATA} --model {model}" for model in ("one", "other")]
    assert "in the model" in complaint_of(flags)


def test_one_ranks_error_ends_all_with_its_message():
    complaint = complaint_of([RUN, f"{RUN} --data absent.npz", RUN])
    assert complaint.startswith("sparsetrain: rank 1 on")
    assert "absent.npz: cannot open it" in complaint


@slow
@pytest.mark.parametrize(("flags", "status"), [("--lr -1", 2), ("--lr 1e30 --optimizer sgd", 1)])
def test_an_error_on_all_ranks_reads_as_in_one_process(flags, status):
    expected = complaints(run(f"{RUN} {flags}", status).stderr)
    assert [complaint_of([f"{RUN} {flags}"] * 3, status)] == expected


@slow
def test_ranks_train_on_past_a_failed_checkpoint_and_a_failed_last_one_ends_all():
    Path("folder").mkdir()
    with MPI.running(f"{ENDLESS} --checkpoint folder/state", 3, until="epoch 2/") as job:
        Path("folder").rename("moved")
        assert any("Warning" in line and "folder/state" in line for line in job.stderr)
        assert any(line.startswith("epoch") for line in job.stderr)
        os.kill(pid_of(1), signal.SIGUSR1)
        (complaint,) = complaints(job.communicate(timeout=DEADLINE)[1])
    assert job.returncode != 0
    assert "folder/state" in complaint
    (rescued,) = Path().glob("sparsetrain-rescued-*/*")
    assert report(f"inspect {rescued}")["steps"] > 0


def test_a_launch_without_the_module_is_refused():
    bare = shutil.copy(PROGRAM, Path("sparsetrain").resolve())
    messages = replace(MPI, program=str(bare)).run(RUN, 2, status=2).stderr
    assert "one of 2 tasks, but the MPI module cannot be loaded" in messages
    assert "Read x.npz" not in messages


def test_an_srun_that_does_not_link_its_tasks_is_refused_unless_they_work_alone(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    train("--hidden 4 --epochs 0")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert_refused(RUN, "one of 4 tasks", "srun --mpi=pmix", "SPARSETRAIN_ALONE=1")
    monkeypatch.setenv("SPARSETRAIN_ALONE", "1")
    train("--hidden 4 --epochs 0")


@pytest.mark.parametrize("rank", [1, pytest.param(0, marks=slow)])
def test_killing_a_rank_ends_the_job_and_the_resumed_run_ends_where_an_unbroken_one_does(rank):
    with MPI.running(f"{ENDLESS} --checkpoint-every 0.01", 3, until="epoch 2/") as job:
        while not Path("m.checkpoint").exists():
            assert job.stderr.readline()
        os.kill(pid_of(rank), signal.SIGKILL)
        messages = job.communicate(timeout=DEADLINE)[1]
    assert job.returncode == 128 + signal.SIGKILL
    assert f"rank {rank}" in messages
    assert_resumes_to_the_same_bytes("m.checkpoint", 3)


@pytest.mark.parametrize(
    ("rank", "flags", "seconds"), [(0, "--rank-timeout 2", 2), pytest.param(2, "", 15, marks=slow)]
)
def test_a_frozen_rank_ends_the_job(rank, flags, seconds):
    with MPI.running(f"{ENDLESS} {flags}", 3, until="epoch 2/") as job:
        os.kill(pid_of(rank), signal.SIGSTOP)
        (complaint,) = complaints(job.communicate(timeout=DEADLINE)[1])
    assert job.returncode == 1
    assert f"rank {rank} on" in complaint
    assert f"no sign of life for {seconds} s" in complaint


@slow
def test_a_death_ends_the_job_where_the_launcher_would_not():
    tolerant = replace(MPI, mpirun=("mpirun", "--enable-recovery"))
    with tolerant.running(ENDLESS, 3, until="epoch 2/") as job:
        os.kill(pid_of(1), signal.SIGKILL)
        (complaint,) = complaints(job.communicate(timeout=DEADLINE)[1])
    assert "rank 1 on" in complaint


@slow
def test_a_rank_that_never_starts_ends_the_job():
    late = Path("late").resolve()
    late.write_text(f'#!/bin/sh\n[ "$OMPI_COMM_WORLD_RANK" = 0 ] && exec {PROGRAM} "$@"\nsleep 400')
    late.chmod(0o755)
    with replace(MPI, program=str(late)).running(RUN, 2) as job:
        (complaint,) = complaints(job.communicate(timeout=300 + DEADLINE)[1])
    assert "not all met within 300 s" in complaint


@slow
def test_a_cut_wire_ends_the_ranks_on_both_hosts():
    with two_hosts() as hosts, hosts.launcher.running(ENDLESS, 2, until="epoch 2/") as job:
        with hosts.wire_cut():
            end = time.monotonic() + DEADLINE
            while any(Path(f"/proc/{pid_of(rank)}/exe").exists() for rank in range(2)):
                assert time.monotonic() < end
                time.sleep(0.1)
        messages = job.communicate(timeout=2 * DEADLINE)[1]  # mpirun waits for the other host.
    assert job.returncode == 1
    assert "rank 1 on second has given no sign of life" in complaints(messages)[0]


@slow
def test_a_rank_that_is_slow_to_read_is_waited_for_up_to_the_timeout():
    os.mkfifo("late.toml")
    Path("prompt.toml").write_text("")
    flags = [f"{RUN} --epochs 1 --config {name}.toml" for name in ("prompt", "late")]
    with MPI.running(flags) as job:
        time.sleep(20)
        Path("late.toml").write_text("")
        assert "Saved" in job.communicate(timeout=DEADLINE)[1]
    assert job.returncode == 0
    complaint = complaint_of([f"{own} --rank-timeout 2" for own in flags], status=1)
    assert "rank 1 on" in complaint
    assert "is alive, but has kept the others waiting for 2 s" in complaint


@slow
def test_an_error_does_not_wait_long_for_a_rank_that_is_still_reading():
    os.mkfifo("never.toml")
    with MPI.running([f"{RUN} --config {name}.toml" for name in ("never", "absent")]) as job:
        (complaint,) = complaints(job.communicate(timeout=DEADLINE)[1])
    assert job.returncode == 2
    assert "rank 1 on" in complaint
    assert "absent.toml" in complaint


@pytest.mark.parametrize(
    ("rank", "number"),
    [
        (1, signal.SIGTERM),
        pytest.param(None, signal.SIGUSR1, marks=slow),
        pytest.param(None, signal.SIGTERM, marks=slow),
    ],
)
def test_a_signal_to_one_rank_or_to_mpirun_saves(rank, number):
    as_installed = replace(MPI, settings=(*ONE_HOST.items(), ("odls_base_sigkill_timeout", 1)))
    with (as_installed if rank is None else MPI).running(ENDLESS, 2, until="epoch 2/") as job:
        os.kill(job.pid if rank is None else pid_of(rank), number)
        job.communicate(timeout=DEADLINE)
    assert job.returncode != 0
    assert_resumes_to_the_same_bytes("m.checkpoint", 2)


def test_a_task_asks_for_help_or_looks_at_a_file_without_the_others(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    for flags in "--help", "--version", "predict -h", "inspect x.npz", "devices":
        assert run(flags).stdout
    for value in "0", "":
        monkeypatch.setenv("SPARSETRAIN_ALONE", value)
        assert_refused(RUN, "one of 4 tasks")


@pytest.mark.parametrize(("launcher", "place"), [("WORLD_SIZE", "RANK"), ("PMI_PORT", "PMI_ID")])
def test_only_the_first_of_a_launchers_copies_trains(launcher, place, monkeypatch):
    monkeypatch.setenv(launcher, "4")
    monkeypatch.setenv(place, "0")
    assert "first copy" in train("--hidden 4 --epochs 0")["warnings"][0]
    monkeypatch.setenv(place, "2")
    assert_refused(f"{RUN} --model m", "copy 2", "SPARSETRAIN_ALONE=1")
    monkeypatch.setenv("SPARSETRAIN_ALONE", "1")
    assert "warnings" not in train("--hidden 4 --epochs 0")


def test_a_second_command_in_one_job_is_told_why_it_may_fail():
    Path("twice").write_text(f'#!/bin/sh\n"{PROGRAM}" "$@" && "{PROGRAM}" "$@"\n')
    Path("twice").chmod(0o755)
    with replace(MPI, program="./twice").running(f"{RUN} --epochs 0", 2, until="its own mpirun"):
        assert Path("model.safetensors").exists()


def test_ranks_save_the_best_weights_of_a_run_that_diverges(problem):
    np.save("y.npy", problem[0] @ np.linspace(-1, 1, 900))
    flags = f"{RUN} --optimizer sgd --lr 20 --warmup-steps 9000 --dropout 0 --model m"
    assert "NaN or infinite" in complaint_of([flags, flags], status=1)
    run("predict --model m --data x.npz")
