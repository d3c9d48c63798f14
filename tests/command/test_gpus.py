"""Choosing devices, and running on them. Most tests need the host test double's GPUs."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from harness import (
    DATA,
    PROGRAM,
    assert_refused,
    assert_same_tensors,
    forward,
    predict,
    report,
    run,
    save_labels,
    save_problem,
    slow,
    train,
    untimed,
)
from launcher import Launcher, complaints, needs_mpi

SMALL = "--hidden 8,4 --epochs 2 --batch-size 10"


@pytest.fixture
def pretend(monkeypatch):
    """Four GPUs, unless called with other settings."""
    if "SPARSETRAIN_PRETEND" not in os.environ:
        pytest.skip("this build has no CUDA test double")
    monkeypatch.setenv("LD_LIBRARY_PATH", os.environ["SPARSETRAIN_PRETEND"])

    def change(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"PRETEND_{name.upper()}", str(value))

    return change


@pytest.fixture
def three_gpus(request):
    """Flags for three pretend GPUs or, in a build without those, three replicas on a real one."""
    if "SPARSETRAIN_PRETEND" not in os.environ and report("devices")["gpus"]:
        return "--gpus 1 --replicas 3"
    request.getfixturevalue("pretend")
    return "--gpus 3"


def test_with_no_nvidia_software_it_runs_on_the_cpu_unless_told_otherwise():
    problem = report("devices")["problem"]
    if problem not in ["no NVIDIA driver", "that sparsetrain was built without CUDA"]:
        pytest.skip("this machine has an NVIDIA driver")
    save_problem()
    assert f"looked for a GPU and found {problem}" in run(f"{DATA} {SMALL}").stderr
    assert problem in run("devices").stdout
    assert_refused(f"{DATA} --gpus 4", "--gpus 4", problem, "--device cpu")
    assert_refused(f"{DATA} --device cuda", problem)
    loaded = run("devices", env={**os.environ, "LD_DEBUG": "files"}).stderr
    assert "libc.so" in loaded
    assert "libsparsetrain_cuda" not in loaded
    assert b"libcublas" not in Path(PROGRAM).read_bytes()


def test_it_takes_a_gpu_unasked_and_says_which(pretend):
    save_problem()
    assert "Running on GPU 0 (Pretend GPU)\n" in run(f"{DATA} {SMALL}").stderr
    assert "Running on CPU" in run(f"{DATA} {SMALL} --gpus 0").stderr
    assert (
        run("devices").stdout.splitlines()[4]
        == "GPU 3 (Pretend GPU), compute capability 8.0, 1.1 GB"
    )
    assert [gpu["index"] for gpu in report("devices")["gpus"]] == [0, 1, 2, 3]


def test_profiling_several_gpus_changes_no_byte(pretend):
    save_problem()
    flags = f"{SMALL} --gpus 2 --shard-first-layer"
    train(flags, "plain")
    assert train(f"{flags} --profile")["profile"]["steps"] == 12
    assert Path("m").read_bytes() == Path("plain").read_bytes()


@pytest.mark.parametrize(
    ("settings", "phrases"),
    [
        ({"gpus": 2}, ["found 2 usable GPUs", "Use --gpus 2 or --device cpu"]),
        ({"gpus": 0}, ["no device", "Use --device cpu"]),
        ({"driver": 11080}, ["old NVIDIA driver, for CUDA 11.8"]),
        ({"compute_major": 6}, ["0 usable GPUs", "older than Turing"]),
    ],
)
def test_too_few_gpus_is_never_a_silent_fall_back(pretend, settings, phrases):
    pretend(**settings)
    save_problem()
    assert_refused(f"{DATA} --gpus 4", "--gpus 4 needs 4 GPUs", *phrases)


def test_a_driver_that_never_starts_counts_as_no_gpu(pretend):
    save_problem()
    pretend(hanging_driver=1)
    assert_refused(f"{DATA} --gpus 1 --gpu-timeout 0.1", "has not started in 0.1 s", "--device cpu")
    assert "has not started" in run(f"{DATA} --epochs 1 --gpu-timeout 0.1").stderr


def test_flags_that_contradict(pretend):
    save_problem()
    assert_refused(f"{DATA} --gpus 2 --replicas 3", "--gpus 1")
    assert_refused(f"{DATA} --gpus 2 --device cpu", "contradict")
    assert_refused(f"{DATA} --gpu-timeout 0", "above 0")


# The 11th kernel of the start-up check is the table's update.
FAULTS = [
    ({"wrong_kernel": 11}, ["the start-up check failed", "differ by"], 1),
    ({"failing_kernel": 20}, ["cudaErrorLaunchFailure", "nvidia-smi"], 1),
    ({"busy": 1}, ["GPU 0", "busy", "CUDA_VISIBLE_DEVICES"], 1),
    ({"no_image": 1}, ["no kernel image", "CMAKE_CUDA_ARCHITECTURES"], 1),
    ({"memory": 1_000_000}, ["out of memory"], 1),
    ({"memory": 9_500_000}, ["on GPU 0", "needs 3.5 MB", "is available"], 2),
]


@pytest.mark.parametrize(("settings", "phrases", "status"), FAULTS)
def test_a_gpu_that_fails_at_the_start_leads_to_the_cpu_unless_it_was_asked_for(
    pretend, settings, phrases, status
):
    save_problem()
    flags = "--hidden 400,400 --epochs 1 --batch-size 10"
    train(f"{flags} --device cpu", "on_cpu")
    pretend(**settings)
    for hardware in ["--gpus 1", "--device cuda"]:
        assert_refused(f"{DATA} {flags} {hardware}", *phrases, "--device cpu", status=status)

    result = run(f"{DATA} {flags} --model m --quiet --json")
    (warning,) = json.loads(result.stdout)["warnings"]
    assert result.stderr == f"Warning: {warning}\n"
    assert warning.startswith("Running on the CPU")
    assert all(phrase in warning for phrase in phrases[:1])
    assert Path("m").read_bytes() == Path("on_cpu").read_bytes()

    result = run("predict --model m --data x.npz")
    assert "Running m on CPU" in result.stderr
    assert "Warning: Running on the CPU" in result.stderr
    assert result.stdout == run("predict --model m --data x.npz --device cpu").stdout


@pytest.mark.parametrize(
    ("settings", "gpus", "first", "last"),
    [
        ({"hanging_call": "cudaGraphLaunch"}, 1, '"replay step" on GPU 0', "--no-cuda-graph"),
        ({"hanging_call": "cudaGraphLaunch"}, 3, "Warning", "the process ends here"),
        ({"hanging_call": "cudaGetDeviceCount"}, 1, '"list the GPUs"', "nvidia-smi"),
        ({"hanging_call": "ncclCommDestroy"}, 2, '"disconnect"', "the process ends here"),
        ({"hanging_kernel": 20}, 1, "made no progress", "GPU 0 has not finished its work in 2 s"),
        (
            {"failing_kernel": 20, "hanging_call": "ncclCommAbort"},
            2,
            "Stopping the GPUs, because: GPU 0: unspecified launch failure",
            "(cudaErrorLaunchFailure)",
        ),
    ],
)
@pytest.mark.unsanitized
def test_no_hang_is_silent_or_endless(pretend, settings, gpus, first, last):
    pretend(**settings)
    save_problem()
    # One epoch, because a fit of two warns that it was still improving before it disconnects.
    one_epoch = SMALL.replace("--epochs 2", "--epochs 1")
    messages = run(f"{DATA} {one_epoch} --gpus {gpus} --gpu-timeout 2 --quiet", 1).stderr
    lines = [
        line for line in messages.splitlines() if not re.search("much faster|a constant", line)
    ]
    assert first in lines[0]
    assert lines[-1].startswith("sparsetrain: ")
    assert last in lines[-1]


def test_it_says_where_more_gpus_cannot_pay(pretend):
    columns = np.random.default_rng(0).integers(200_000, size=(40_000, 30))
    rows = np.arange(columns.size) // 30
    x = scipy.sparse.csr_matrix((np.ones(columns.size, np.float32), (rows, columns.ravel())))
    scipy.sparse.save_npz("x.npz", x)
    np.save("y.npy", np.arange(40_000) % 2)

    def warnings(flags):
        return train(f"--hidden 128 --epochs 0 {flags}").get("warnings", [])

    (warning,) = warnings("--gpus 4")
    assert "at 32 rows each" in warning
    assert warnings(f"--gpus 4 {re.search(r'--batch-size [0-9]+', warning)[0]}") == []
    assert "No batch size" in warnings("--gpus 4 --hidden 1")[0]
    assert warnings("--gpus 1 --hidden 1") == []
    np.save("y.npy", np.arange(40_000) // 2)
    assert not any(
        "GPUs" in each for each in warnings("--gpus 4 --task multiclass --batch-size 512")
    )


def test_gpus_rank_and_score_as_the_cpu_does(three_gpus):
    x = scipy.sparse.random(70, 45, 0.2, "csr", np.float32, np.random.default_rng(0)).sign()
    scipy.sparse.save_npz("x.npz", x)
    save_labels(x)
    train(f"{SMALL} --device cpu --loss sigmoid")
    save_labels(x[::-1])
    Path("only.txt").write_text("3\n9\n17\n30\n44\n")
    metrics = "--metrics auc,log_loss,accuracy,precision@3,recall@50,ndcg@5,mrr@5,coverage@2"
    for flags in [metrics, f"{metrics} --include-seen"]:
        command = f"evaluate --model m {DATA} {flags}"
        expected = report(f"{command} --device cpu")
        assert report(f"{command} {three_gpus}") == pytest.approx(expected, rel=1e-4)
    for flags in ["--top-k 4 --include-seen", "--top-k 50", "--top-k 4 --only only.txt"]:
        expected = predict(f"{flags} --device cpu")
        np.testing.assert_array_equal(predict(f"{flags} {three_gpus}"), expected)


@pytest.mark.parametrize(
    "flags",
    [
        "--gpus 4",
        "--gpus 4 --shard-first-layer --first-layer touched",
        "--gpus 2 --first-layer touched --sparse-kernels cusparse",
        "--gpus 2 --no-cuda-graph --stream-data",
        "--gpus 1 --replicas 3 --first-layer touched",
    ],
)
def test_gpus_train_the_cpus_model_and_it_runs_anywhere(pretend, flags):
    x, _ = save_problem()
    path = "--first-layer touched" if "touched" in flags else ""
    expected = train(f"{SMALL} --device cpu {path}", "on_cpu")["epochs"][-1]
    actual = train(f"{SMALL} {flags}")["epochs"][-1]
    for key in ["loss", "val_loss", "accuracy"]:
        assert actual[key] == pytest.approx(expected[key], rel=1e-5)
    for hardware in ["--gpus 1", "--gpus 3", "--device cpu"]:
        np.testing.assert_allclose(predict(hardware), forward(x, "on_cpu"), atol=1e-5)
    evaluate = f"evaluate --model m {DATA}"
    assert report(f"{evaluate} --gpus 2") == pytest.approx(report(f"{evaluate} --device cpu"))


@pytest.mark.parametrize(
    ("task", "flags", "tolerance"),
    [
        (
            "multilabel",
            "--loss multinomial --sampled-softmax 3 --input-dropout 0.2 --normalize-rows "
            "--optimizer adamw --schedule cosine --validate-every 4 --metrics ndcg@5",
            2e-5,
        ),
        (
            "regression",
            "--loss huber --norm batch --activation gelu --sample-weights w.npy --l2 0.01 "
            "--optimizer sgd --momentum 0.9 --clip-norm 0.5",
            2e-5,
        ),
        (
            "multiclass",
            "--norm layer --activation silu --class-weights balanced --label-smoothing 0.1 "
            "--optimizer adagrad --lr 0.05 --precision fp16",
            1e-3,
        ),
    ],
)
def test_a_whole_job_gives_the_cpus_model_and_scores(three_gpus, task, flags, tolerance):
    _, y = save_problem()
    random = np.random.default_rng(0)
    items = scipy.sparse.random(len(y), 50, 0.05, "csr", np.float32, random).sign()
    save_labels({"multilabel": items, "regression": random.normal(size=(len(y), 5))}.get(task, y))
    np.save("w.npy", random.uniform(size=len(y)))
    flags = f"{SMALL} --task {task} {flags}"
    expected = train(f"{flags} --device cpu", "on_cpu")["epochs"][-1]
    actual = train(f"{flags} {three_gpus}")["epochs"][-1]
    for key in ["loss", "val_loss"]:
        assert actual[key] == pytest.approx(expected[key], rel=tolerance)
    assert_same_tensors("m", "on_cpu", tolerance)
    for output in ["", "--logits"] if task != "regression" else [""]:
        on_cpu = predict(f"{output} --device cpu")
        np.testing.assert_allclose(predict(f"{output} {three_gpus}"), on_cpu, atol=1e-5)


def test_a_checkpoint_goes_from_the_cpu_to_gpus_and_back(three_gpus):
    save_problem(features=300, density=0.02)
    flags = "--hidden 8,4 --batch-size 10 --validation-split 0 --first-layer touched --lr 0.01"
    flags += " --norm batch --activation tanh --optimizer adamw --epsilon 1e-4"
    train(f"{flags} --epochs 3 --device cpu", "unbroken")
    for epochs, hardware in enumerate(["--device cpu", three_gpus, "--device cpu"], 1):
        train(f"{flags} --epochs {epochs} {hardware} --checkpoint state --resume")
    assert_same_tensors("m", "unbroken", 2e-5)
    assert Path("m").read_bytes() != Path("unbroken").read_bytes(), "the GPUs took no step"


@pytest.mark.parametrize("flags", ["", "--precision bf16 --norm layer"])
def test_parity_covers_each_device_and_both_sparse_kernels(pretend, flags):
    pretend(gpus=2)
    save_problem()
    result = report(f"parity {DATA} --hidden 8 {flags}")
    devices = [device["device"] for device in result["devices"]]
    assert devices[0].startswith("CPU")
    assert devices[1:] == [
        f"GPU {gpu} (Pretend GPU), {kernels}"
        for gpu in "01"
        for kernels in ["gather kernels", "cuSPARSE"]
    ]


@needs_mpi
@pytest.mark.parametrize(
    ("seen", "flags"),
    [
        ("PRETEND_GPUS=4", "--shard-first-layer --first-layer touched --norm batch --metrics auc"),
        pytest.param(
            "PRETEND_GPUS=1 PRETEND_FIRST_GPU={rank}",
            "--no-shard-first-layer --no-cuda-graph",
            marks=slow,
        ),
    ],
)
def test_ranks_take_a_gpu_each_and_start_nccl(pretend, seen, flags):
    pretend(network="nccl")
    save_problem()
    flags = f"{SMALL} --activation tanh {flags}"
    train(f"{flags} --device cpu", "on_cpu")
    ranks = [f"{seen.format(rank=rank)} {DATA} {flags} --model m" for rank in range(3)]
    messages = Launcher().run(ranks).stderr
    assert "3 ranks on 1 host, the first with GPU 0" in messages
    assert "cuda_double refused" not in messages
    assert len(list(Path("nccl").glob("*/rank-?-call-20"))) == 3
    assert_same_tensors("m", "on_cpu", 2e-5)


@needs_mpi
@slow
def test_too_few_gpus_or_a_fault_on_one_ends_all_ranks(pretend):
    pretend(network="nccl", gpus=2)
    save_problem()
    flags = f"{DATA} {SMALL}"
    (complaint,) = complaints(Launcher().run(flags, 3, status=2).stderr)
    assert "rank 2 on" in complaint
    assert "each rank needs a GPU of its own" in complaint
    flags += " --device cuda"
    # In the check of one GPU, in that of both, and in training.
    for kernel in [1, 170, 330]:
        ranks = [f"PRETEND_FAILING_KERNEL={kernel} {flags}", flags]
        messages = Launcher().run(ranks, status=1).stderr
        (complaint,) = complaints(messages)
        assert "rank 0 on" in complaint
        assert "cudaErrorLaunchFailure" in complaint
        assert ("Training on" in messages) == (kernel == 330)
        assert ("Stopping the GPUs" in messages) == (kernel > 1)


@needs_mpi
def test_ranks_fall_back_to_the_cpu_together(pretend):
    pretend(network="nccl")
    save_problem()
    flags = f"{DATA} {SMALL} --activation tanh"
    run(f"{flags} --device cpu --model on_cpu")
    flags += " --model m"
    messages = Launcher().run([flags, f"PRETEND_NO_IMAGE=1 {flags}"]).stderr
    assert "2 ranks on 1 host, the first with CPU" in messages
    assert "could not be used: on rank 1, GPU 1: no kernel image" in messages
    assert_same_tensors("m", "on_cpu", 2e-5)


@pytest.mark.parametrize("task, names", [("multiclass", "pr_auc,f1,auc"), ("regression", "r2")])
def test_gpus_follow_the_chosen_defaults_and_give_the_cpus_metrics(three_gpus, task, names):
    x, _ = save_problem(200, features=600, density=0.01)
    scipy.sparse.save_npz("x.npz", x * 1e4)
    flags = (
        f"--hidden 8 --activation tanh --batch-size 32 --epochs 2 --task {task} --metrics {names}"
    )
    expected = train(f"{flags} --device cpu", "on_cpu")["epochs"][-1]
    actual = train(f"{flags} {three_gpus} --report r.html")["epochs"][-1]
    assert untimed(actual) == pytest.approx(untimed(expected), rel=1e-4, abs=1e-6)
