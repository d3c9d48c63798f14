import re

import pytest

from manual import run_page


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_guide_runs_and_both_of_its_models_score_alike(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    pytest.importorskip("keras", reason="Keras is absent; scripts/test-peers installs it")
    output = "".join(run_page("docs/guides/from-keras.md"))
    moved, kept = map(float, re.findall(r"^rows .* accuracy (\S+)", output, re.M))
    assert moved > 0.85
    assert moved == pytest.approx(kept, abs=0.02)
