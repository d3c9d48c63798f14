"""Runs a page's code blocks in order, in one shell, as in a checkout after the quick start.

CONTRIBUTING.md says what a block's output must match.
"""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from harness import DATA, PROGRAM, ROOT, report, run

# A reader installs with these, and .ci/run runs them.
INSTALLING = ("scripts/quickstart", "scripts/test")
MARK = "@@@"
STAND_INS = """
srun() { while [[ $1 == -* ]]; do shift; done; mpirun -n 2 "$@"; }
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_btl=self,vader
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
"""


def compiled_and_run(language, source, libraries):
    compiler = {"cpp": "c++ -std=c++20 -xc++", "c": "cc -std=c99 -xc"}[language]
    folder = shlex.quote(str(libraries))
    options = f"-Wall -Wpedantic -Werror -I{shlex.quote(str(ROOT))}/include -L{folder}"
    options += f" -lsparsetrain -Wl,-rpath,{folder} -o program"
    return f"{compiler} - {options} <<'END'\n{source}END\n./program"


def steps_of(page, libraries):
    """Each is a piece of shell, and the lines that the page shows after it."""
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", page, re.S | re.M):
        if language == "console":
            for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
                command, *shown = step.replace("\\\n", "").splitlines()
                yield command, [line for line in shown if line != "..."]
        elif language == "sh":
            lines = [line for line in text.splitlines() if not line.startswith(INSTALLING)]
            yield "\n".join(lines), []
        elif language == "python":
            yield f"{shlex.quote(sys.executable)} - <<'END'\n{text}END", []
        else:
            yield compiled_and_run(language, text, libraries), []


def matches(shown, line):
    """Numbers vary with the processor, and the spaces that align them with the numbers."""

    def masked(text):
        return " ".join(re.sub(r"-?\d[\d.,]*(e[-+]\d+)?", "0", text).split())

    start, dots, _ = masked(shown).partition(" ...")
    return masked(line).startswith(start) if dots else masked(line) == start


def lay_out_checkout():
    Path("build").mkdir()
    Path("build/release").symlink_to(Path(PROGRAM).parent)
    Path("examples").symlink_to(ROOT / "examples")
    subprocess.run([sys.executable, "examples/make_data.py", "build/example"], check=True)
    run(f"{DATA} --epochs 1", cwd="build/example")


def suited_to_this_machine(script):
    """It may have too few GPUs, and another program on the page's port."""
    gpus = len(report("devices")["gpus"])
    script = re.sub(
        r"--gpus (\d+)", lambda m: m[0] if int(m[1]) <= gpus else f"--replicas {m[1]}", script
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        return script.replace("8080", str(free.getsockname()[1]))


def run_page(name, libraries=None):
    """Returns each step's output."""
    lay_out_checkout()
    steps = list(steps_of((ROOT / name).read_text(), libraries))
    assert steps
    script = STAND_INS + "".join(f"echo {MARK}\n{command}\n" for command, _ in steps)
    Path("page.sh").write_text(suited_to_this_machine(script))
    environment = os.environ | {"PATH": f"{Path(PROGRAM).parent}:{os.environ['PATH']}"}
    with Path("page.log").open("w") as log:
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "page.sh"],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment,
            start_new_session=True,
        )
        try:
            status = shell.wait(timeout=900)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)

    outputs = Path("page.log").read_text().split(f"{MARK}\n")[1:]
    assert status == 0, f"{steps[len(outputs) - 1][0]}\n{outputs[-1]}"
    for (command, shown), output in zip(steps, outputs, strict=True):
        lines = iter(output.splitlines())
        for wanted in shown:
            assert any(matches(wanted, line) for line in lines), f"{command}\n{wanted}\n{output}"
    return outputs
