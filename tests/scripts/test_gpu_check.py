"""The GPU check, as far as it can be tried without a GPU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gpu_check
import gpu_toolchain
from gpu_parts import Part, stages
from harness import ROOT, slow

pytestmark = pytest.mark.unsanitized


def test_each_stage_ends_within_eight_minutes():
    for parts in stages("native").values():
        assert sum(part.seconds + gpu_check.GRACE_SECONDS + 0.5 for part in parts) < 480


def test_results_are_reported_as_they_come_and_outlast_a_time_out(tmp_path):
    report = tmp_path / "report.md"
    waits = (
        f"echo seen; echo table >{tmp_path}/r; until grep -q ^table {report}; do sleep 0.1; done"
    )
    parts = [
        Part("waits for its own result", 60, waits, results=f"{tmp_path}/r"),
        Part("hangs", 0.1, "echo so far; trap '' TERM; sleep 100"),
        Part("has no data", 60, "echo 2 skipped in 0.1s"),
        Part("needed", 60, "exit 3", is_needed=True),
        Part("never", 60, "true"),
    ]
    assert not gpu_check.run_parts(parts, 1, report)
    text = report.read_text()
    verdicts = [line.split(" | ")[1] for line in text.splitlines() if line.startswith("|")]
    assert verdicts[2:] == ["passed", "FAILED: out of time", "skipped", "FAILED: status 3"]
    assert "seen" in text
    assert "so far" in text


def test_what_a_toolkit_lacks_is_named_or_taken_from_a_wheel(tmp_path, monkeypatch):
    Path("cuda/bin").mkdir(parents=True)
    Path("cuda/bin/nvcc").write_text("#!/bin/sh\necho release 99.0\n")
    Path("cuda/bin/nvcc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/cuda/bin:{os.environ['PATH']}")
    extra = gpu_toolchain.Component("Extra", "extra.h", "extra*", "extra", "EXTRA_LIBRARY")
    monkeypatch.setattr(gpu_toolchain, "COMPONENTS", [extra])
    Path("include").mkdir()
    missing = gpu_toolchain.find_options(tmp_path / "include")[1]
    assert any(thing.startswith("Extra") and "extra.h" in thing for thing in missing)
    assert any(thing.startswith("CUB") for thing in missing)

    wheel = tmp_path / "site/nvidia/cu99"
    for name in ["include/extra.h", "include/cuda_runtime_api.h", "lib/libcudart.so.99"]:
        (wheel / name).parent.mkdir(parents=True, exist_ok=True)
        (wheel / name).touch()
    library = wheel / "lib/libextra.so.1"
    subprocess.run(["cc", "-shared", "-xc", os.devnull, "-o", library], check=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    options, missing = gpu_toolchain.find_options(tmp_path / "include")
    assert not any(thing.startswith("Extra") for thing in missing)
    assert f"-DEXTRA_LIBRARY={library}" in options
    assert not Path("include/cuda_runtime_api.h").exists()


@slow
def test_it_builds_in_a_clean_folder_with_cmake_4_and_no_network(tmp_path):
    """The command that it builds then trains on the test double's GPUs."""
    if "SPARSETRAIN_PRETEND" not in os.environ:
        pytest.skip("this build has no CUDA test double")
    subprocess.run([ROOT / "scripts/gpu-pack"], check=True)
    files = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    for name in filter(None, files):
        Path("copy", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("copy", name))
    shutil.copytree(ROOT / "build/gpu-pack", "copy/build/gpu-pack")
    assert sum(path.stat().st_size for path in Path("copy").rglob("*")) < 40e6

    # The copy must name this commit, or it would refuse the double as another build's module.
    Path("copy/.git").symlink_to(ROOT / ".git")

    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--target", "tools", "cmake>=4,<5"],
        check=True,
    )
    path = f"{tmp_path}/tools/cmake/data/bin:{os.environ['PATH']}"
    environment = {"PATH": path, "LD_LIBRARY_PATH": os.environ["SPARSETRAIN_PRETEND"]}
    check = ["unshare", "--map-root-user", "--net", sys.executable, "copy/scripts/gpu_check.py"]
    check += ["--architecture", "90-real", "--slack", "10", "--report", "report.md"]
    for part in ["main job, generated", "build gpu_test"]:
        subprocess.run([*check, "--only", part], env=environment, check=True)
        report = Path("report.md").read_text()
        assert "cmake version 4." in report
        assert "skipped" not in report.partition("##")[0]
