import re

import numpy as np
import pytest

from harness import ROOT

pytest.importorskip("sparsetrain", reason="the Python package was not built")
pytest.importorskip("onnxruntime")


def test_the_examples_train_and_export(capsys):
    text = (ROOT / "docs/reference/python.md").read_text()
    training, export, *_ = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    names = {}
    exec(training, names)
    assert capsys.readouterr().out == "['fruit']\n"
    x = names["x"] = names["pipeline"][0].transform(names["texts"])
    exec(export, names)
    np.testing.assert_allclose(names["scores"], names["model"].predict_proba(x)[:, 1:], atol=1e-5)
