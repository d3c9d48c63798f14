"""Describes the hardware and the versions that a run measured."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from benchmarks.common import processes

PACKAGES = (
    "torch",
    "fbgemm-gpu",
    "fbgemm-gpu-cpu",
    "keras",
    "jax",
    "scikit-learn",
    "numpy",
    "scipy",
)


def describe(program: Path, device: str) -> dict[str, str]:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    facts = {"cpu": models[0] if models else platform.machine()}
    facts |= {"cores": str(len(os.sched_getaffinity(0))), "device": device}
    if device == "cuda":
        gpus = processes.run([program, "devices", "--json"]).answer["gpus"]
        facts["gpus"] = ", ".join(gpu["name"] for gpu in gpus)
    facts["sparsetrain"] = subprocess.check_output([program, "--version"], text=True).split()[1]
    facts["python"] = platform.python_version()
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            facts[package] = metadata.version(package)
    return facts
