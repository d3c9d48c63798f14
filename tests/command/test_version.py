"""What --version says, and modules of another build."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import PROGRAM, run

MODULE = Path(PROGRAM).with_name("libsparsetrain_parquet.so")


def test_it_names_the_commit_the_vectors_and_each_module():
    release, *lines = run("--version").stdout.splitlines()
    assert re.fullmatch(r"sparsetrain \d+\.\d+\.\d+", release)
    found = dict(line.split(": ", 1) for line in lines)
    assert list(found) == ["build", "vectors", "cuda", "mpi", "parquet"]
    assert re.fullmatch(r"[\d.]+, commit ([0-9a-f]{12}|unknown)", found["build"])
    assert found["vectors"] in run("devices").stdout
    assert (found["parquet"] == "found") == MODULE.exists()


@pytest.mark.skipif(not MODULE.exists(), reason="the Parquet module was not built")
def test_a_module_of_another_commit_is_refused():
    pd = pytest.importorskip("pandas")
    pd.DataFrame({"colour": ["red", "blue"] * 20, "y": [0, 1] * 20}).to_parquet("t.parquet")
    program = Path(shutil.copy(PROGRAM, "sparsetrain")).resolve()
    command = [program, "inspect", "t.parquet"]
    shutil.copy(MODULE, MODULE.name)
    Path("sparsetrain-arrow").symlink_to(MODULE.with_name("sparsetrain-arrow"))
    assert subprocess.run(command, capture_output=True).returncode == 0

    commit = re.search("commit (.+)", run("--version").stdout)[1].encode()
    other = b"x" * len(commit)
    Path(MODULE.name).write_bytes(MODULE.read_bytes().replace(commit, other))
    refusal = subprocess.run(command, capture_output=True)
    assert refusal.returncode == 2
    assert commit in refusal.stderr
    assert other in refusal.stderr
