"""The manual's lines that load a model in PyTorch and Keras compute its logits."""

import re

import numpy as np
import pytest

from harness import ROOT, predict, save_problem, train

PAGE = (ROOT / "docs/reference/model-file.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("framework", ["torch", "keras"])
def test_the_documented_lines(framework, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    pytest.importorskip(framework)
    x, _ = save_problem(density=0.05)
    assert 0 in np.diff(x.indptr)
    train("--hidden 12,7 --epochs 3", model="model.safetensors")
    (lines,) = [lines for lines in EXAMPLES if lines.startswith(f"import {framework}")]
    names = {"x": x}
    exec(lines, names)
    expected = predict("--logits", model="model.safetensors")
    np.testing.assert_allclose(np.asarray(names["logits"]), expected, atol=1e-5)
