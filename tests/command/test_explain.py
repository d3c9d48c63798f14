"""explain finds what a model depends on, and its parts add up to the prediction."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from safetensors.numpy import load_file

from harness import assert_refused, predict, report, run, save_problem, train

EXPLAIN = "explain --model m --data"


def names(result):
    return [part["name"] for part in result["importance"]]


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_planted_features_come_first(task):
    random = np.random.default_rng(0)
    dense = (random.random((6000, 300)) < random.uniform(0.02, 0.3, 300)).astype(float)
    dense[:, [7, 50]] = random.random((6000, 2)) < 0.5
    dense[:, 0], dense[:, 1] = 1, 1e5 * random.random(6000)
    dense[:, 200] = 1e4 * random.normal(size=6000)
    signal = 4 * (dense[:, 7] != dense[:, 50]) + dense[:, 200] / 1e4
    y = {"binary": signal > 2, "multiclass": np.digitize(signal, [0, 2, 4])}.get(task, signal)
    scipy.sparse.save_npz("x.npz", scipy.sparse.csr_matrix(dense))
    np.save("y.npy", y)
    train("--hidden 32 --epochs 25")
    result = report(f"{EXPLAIN} x.npz")
    assert set(names(result)[:3]) == {"7", "50", "200"}
    values = [part["value"] for part in result["importance"]]
    assert values == sorted(values, reverse=True) and len(values) == 20


def test_a_table_is_explained_by_its_columns_and_values():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "key": [f"k{i}" for i in range(3000)],
            "city": random.choice(["Oslo", "Rome", "Lima"], 3000),
            "size": random.random(3000) * 100,
            "colour": random.choice(list("abcdef"), 3000),
            "noise": random.random(3000),
        }
    )
    frame["price"] = 900 * (frame["city"] == "Rome") + 5 * frame["size"] + 0.5
    frame.to_csv("t.csv", index=False)
    run("--data t.csv --target price --id key --model m --hidden 32")
    row = frame.query("city == 'Rome' and 80 < size < 90").index[0]
    result = report(f"{EXPLAIN} t.csv --row k{row}")
    assert names(result)[:2] == ["city", "size"]
    assert result["importance"][0]["value"] == pytest.approx(900 * 2**0.5 / 3, rel=0.15)
    city, size = result["row"]["contributions"][:2]
    assert (city["name"], city["input"], city["value"]) == (
        "city",
        "Rome",
        pytest.approx(600, rel=0.15),
    )
    assert float(size["input"].removeprefix("about ")) == pytest.approx(
        frame["size"][row], rel=1e-4
    )
    assert result["row"]["score"] == pytest.approx(predict(data="t.csv")[row, 0], rel=1e-5)
    assert names(report(f"{EXPLAIN} t.csv --by-feature"))[0] == "city=Rome"
    assert "city: Rome" in run(f"{EXPLAIN} t.csv --row {row}").stdout
    assert_refused(f"{EXPLAIN} t.csv --row 3000", "t.csv", "0 to 2999")
    assert_refused(f"{EXPLAIN} t.csv --for cost", "cost", "price")


@pytest.mark.parametrize(
    "flags",
    [
        "--hidden none",
        "--hidden 9,5 --activation gelu --norm layer",
        "--hidden 9,5 --activation tanh --norm batch --normalize-rows",
        "--hidden 9 --sampled-softmax 2",
    ],
)
def test_a_rows_parts_sum_to_its_logit(flags):
    save_problem(12_000, density=0.1)
    train(f"--epochs 1 {flags}")
    logits = predict("--logits")[11_999]
    for asked, output in ("", logits.argmax()), ("--for 1", 1):
        row = report(f"{EXPLAIN} x.npz --row 11999 --top 0 {asked}")["row"]
        assert row["output"] == str(output)
        assert row["score"] == pytest.approx(logits[output] - logits.mean(), abs=1e-5)
        total = sum(part["value"] for part in row["contributions"])
        assert total == pytest.approx(row["score"] - row["base"], abs=2e-3)


def test_a_linear_models_importance_is_its_weights_times_their_features_deviations():
    x, y = save_problem(500, classes=2)
    lines = (
        " ".join([str(label), *(f"{j + 1}:{row[0, j]:.9g}" for j in sorted(row.indices))])
        for label, row in zip(y, x, strict=True)
    )
    Path("x.svm").write_text("\n".join(lines) + "\n")
    run("--data x.svm --model m --hidden none --epochs 5")
    expected = abs(load_file("m")["layers.0.weight"][:, 0]) * x.toarray().std(axis=0)
    found = {
        part["name"]: part["value"] for part in report(f"{EXPLAIN} x.svm --top 0")["importance"]
    }
    assert found == pytest.approx({str(j + 1): value for j, value in enumerate(expected)}, rel=1e-4)
