"""Ranks under mpirun compute what one process does."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from safetensors.numpy import load_file, save_file

from harness import (
    DATA,
    assert_same_tensors,
    forward,
    report,
    run,
    save_labels,
    save_problem,
    slow,
    train,
    untimed,
)
from launcher import Launcher, needs_mpi, two_hosts

pytestmark = needs_mpi
MPI = Launcher()
MIRRORED, SHARDED = "--no-shard-first-layer", "--shard-first-layer"

# 100 steps. No number of ranks divides a batch, and an epoch's last leaves all but one rank idle.
STEPS = "--device cpu --hidden 16,8 --dropout 0.2 --batch-size 31 --epochs 10 --lr 0.003"
STEPS += " --validation-split 0.2 --patience 99"


def save_wide_problem():
    return save_problem(351, features=701, density=0.02)


def assert_same_as_one_process(flags, ranks, launcher=MPI, tolerance=1e-4):
    expected = train(flags, "alone")
    actual = launcher.report(f"{DATA} --model m {flags}", ranks)
    assert (actual["steps"], actual["best_step"]) == (expected["steps"], expected["best_step"])
    for ours, theirs in zip(actual["epochs"], expected["epochs"], strict=True):
        assert untimed(ours) == pytest.approx(untimed(theirs), rel=tolerance)
    assert_same_tensors("m", "alone", 10 * tolerance)
    return actual


@pytest.mark.parametrize("ranks", [2, 3, 4])
@pytest.mark.parametrize("placement", [MIRRORED, SHARDED])
@pytest.mark.parametrize("path", ["touched", pytest.param("dense", marks=slow)])
def test_ranks_give_one_processs_losses_over_100_steps(ranks, placement, path):
    save_wide_problem()
    result = assert_same_as_one_process(f"{STEPS} {placement} --first-layer {path}", ranks)
    assert result["steps"] == 100


@pytest.mark.parametrize(
    ("ranks", "placement"),
    [
        (3, SHARDED),
        *(pytest.param(ranks, SHARDED, marks=slow) for ranks in (2, 4)),
        *(pytest.param(ranks, MIRRORED, marks=slow) for ranks in (2, 3, 4)),
    ],
)
def test_two_hosts_do_too(ranks, placement):
    save_wide_problem()
    with two_hosts() as hosts:
        result = assert_same_as_one_process(f"{STEPS} {placement}", ranks, hosts.launcher)
        assert hosts.bytes_received_by_second() > result["steps"] * 31 // ranks * 16 * 4


@pytest.mark.parametrize(
    ("flags", "tolerance"),
    [
        (f"{SHARDED} --norm batch --clip-norm 0.3 --metrics auc,log_loss,recall@2", 1e-4),
        pytest.param(
            f"{MIRRORED} --l2 0.001 --optimizer nadam --class-weights balanced", 1e-4, marks=slow
        ),
        (f"{SHARDED} --precision fp16 --l1 0.0001 --norm layer --optimizer sgd --lr 0.05", 1e-3),
        (
            f"{SHARDED} --task multilabel --loss multinomial --sampled-softmax 5"
            " --input-dropout 0.2 --metrics ndcg@5,auc --validate-every 7",
            1e-4,
        ),
    ],
)
def test_features_agree(flags, tolerance):
    save_wide_problem()
    if "multilabel" in flags:
        save_labels(scipy.sparse.random(351, 50, 0.05, "csr", np.float32, 0).sign())
    assert_same_as_one_process(f"{STEPS} --activation tanh {flags}", 3, tolerance=tolerance)


def test_early_stopping_saves_the_best_weights_of_all_shards():
    save_wide_problem()
    result = assert_same_as_one_process(f"{STEPS} {SHARDED} --lr 0.02 --patience 2", 3)
    assert result["best_step"] < result["steps"] < 100


def test_a_run_goes_on_with_any_number_of_ranks():
    save_wide_problem()
    flags = f"{STEPS} --activation tanh --lr 0.02"
    expected = train(flags, "unbroken")
    assert expected["best_step"] < 60, "no checkpoint would hold earlier weights"
    resume = f"{DATA} {flags} --model m --resume"
    run(f"{resume} --epochs 2")
    assert "step 20" in MPI.run(f"{resume} --epochs 6 {SHARDED}", 3).stderr
    actual = MPI.report(f"{resume} {SHARDED}", 2)
    for key in ["loss", "val_loss"]:
        assert actual["epochs"][-1][key] == pytest.approx(expected["epochs"][-1][key], rel=1e-4)
    assert_same_tensors("m", "unbroken", 1e-4)


@slow
def test_tables_of_many_messages_are_started_saved_and_resumed():
    save_problem(600, features=30_011, density=0.001)
    flags = "--device cpu --hidden 200 --batch-size 4096 --activation tanh --epochs 2"
    assert_same_as_one_process(f"{flags} {MIRRORED} --first-layer dense", 3)
    assert_same_as_one_process(f"{flags} {SHARDED}", 3)
    train(f"{flags} --checkpoint day", "alone")
    assert_same_as_one_process(f"{flags} {SHARDED} --init day", 4)


def test_rank_0_alone_prints_and_saves():
    save_problem()
    flags = f"{DATA} --device cpu --hidden 4 --epochs 2 --history h.csv"
    alone = run(flags).stderr
    Path("model.safetensors").unlink()
    together = MPI.run(flags, 3).stderr
    assert together.count("\n") == alone.count("\n")
    assert "3 ranks on 1 host" in together
    files = {path.name for path in Path().iterdir() if not path.name.startswith("pid")}
    assert files == {"x.npz", "y.npy", "h.csv", "model.safetensors"}


def test_ranks_evaluate_and_predict():
    x, _ = save_problem(3500, classes=5)
    train("--hidden 8 --epochs 1")
    scoring = f"--model m --device cpu {SHARDED}"
    evaluate = f"evaluate {DATA} {scoring} --metrics accuracy,auc,recall@2"
    assert MPI.report(evaluate, 3) == pytest.approx(report(evaluate), rel=1e-5)
    MPI.run(f"predict --data x.npz {scoring} --output p.npy", 3)
    np.testing.assert_allclose(np.load("p.npy"), forward(x), atol=1e-6)


def test_ranks_list_the_best_outputs_even_where_probabilities_tie():
    save_problem(classes=5)
    train("--hidden none --epochs 1")
    tensors = {name: 300 * values for name, values in load_file("m").items()}
    save_file(tensors, "steep")
    train("--init steep --epochs 0")
    predict = "predict --data x.npz --model m --device cpu --top-k 7"
    expected = run(predict).stdout
    assert 0 < sum(line.count(",0,") > 1 for line in expected.splitlines()) < 60
    assert MPI.run(predict, 3).stdout == expected


def test_ranks_choose_search_score_and_report_as_one_process_does():
    x, _ = save_problem(351, features=701, classes=2, density=0.02)
    scipy.sparse.save_npz("x.npz", x * 1e4)
    flags = (
        "--device cpu --hidden 8 --activation tanh --batch-size 31 --epochs 3 --metrics pr_auc,f1"
    )
    assert "scaled" in assert_same_as_one_process(f"{flags} {SHARDED} --refit", 3)["chosen"]
    result = MPI.report(f"{DATA} --model m {flags} {SHARDED} --tune 3 --report r.html", 3)
    assert len(result["trials"]) > 1
    assert 'id="importance"' in Path("r.html").read_text()
