"""Starts the command as the ranks of an Open MPI job, on this host or on two network namespaces."""

import json
import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import PROGRAM

needs_mpi = pytest.mark.skipif(
    not (shutil.which("mpirun") and Path(PROGRAM).with_name("libsparsetrain_mpi.so").exists()),
    reason="there is no mpirun, or this build has no MPI module",
)

# Naming the transport saves a search for fast networks, and a failed job need not linger.
SETTINGS = {"pml": "ob1", "odls_base_sigkill_timeout": 0}
ONE_HOST = {"btl": "self,vader"}


@dataclass(frozen=True)
class Launcher:
    """A job is its flags and a number of ranks, or a list of each rank's flags and variables."""

    mpirun: tuple = ("mpirun",)
    program: str = PROGRAM
    settings: tuple = tuple(ONE_HOST.items())

    def command(self, flags, ranks=None):
        words = [*self.mpirun, "--allow-run-as-root", "--oversubscribe"]
        for name, value in (SETTINGS | dict(self.settings)).items():
            words += ["--mca", name, str(value)]
        # Each rank picks its own flags, since Open MPI 5.0.7 crashes on "-n 1 A : -n 1 B".
        script = 'echo $$ >"pid-$OMPI_COMM_WORLD_RANK"; case $OMPI_COMM_WORLD_RANK in'
        each = [flags] * ranks if ranks else flags
        for rank, own in enumerate(each):
            variables = [word for word in own.split() if "=" in word]
            arguments = [word for word in own.split() if "=" not in word]
            script += f" {rank}) exec env {shlex.join([*variables, self.program, *arguments])};;"
        return [*words, "-n", str(len(each)), "sh", "-c", f"{script} esac"]

    @contextmanager
    def running(self, flags, ranks=None, until=None):
        """The job, once it has said `until`."""
        with subprocess.Popen(
            self.command(flags, ranks),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as job:
            try:
                assert until is None or any(until in line for line in job.stderr)
                yield job
            finally:
                job.terminate()

    def run(self, flags, ranks=None, status=0):
        with self.running(flags, ranks) as job:
            output, messages = job.communicate(timeout=120)
        assert job.returncode == status, messages
        return subprocess.CompletedProcess(job.args, status, output, messages)

    def report(self, flags, ranks):
        return json.loads(self.run(f"{flags} --json", ranks).stdout)


def pid_of(rank):
    return int(Path(f"pid-{rank}").read_text())


def complaints(messages):
    """The command's own, without the launcher's."""
    return [line for line in messages.splitlines() if line.startswith("sparsetrain: ")]


def ip(words):
    return subprocess.run(["ip", *words.split()], check=True, capture_output=True, text=True).stdout


@dataclass(frozen=True)
class TwoHosts:
    """Two network namespaces that reach only each other. Ranks alternate between them."""

    launcher: Launcher
    second: str

    def bytes_received_by_second(self):
        (link,) = json.loads(ip(f"-n {self.second} -json -stats link show wire"))
        return link["stats64"]["rx"]["bytes"]

    @contextmanager
    def wire_cut(self):
        ip(f"-n {self.second} link set wire down")
        try:
            yield
        finally:
            ip(f"-n {self.second} link set wire up")


@contextmanager
def two_hosts():
    names = [f"sparsetrain-{os.getpid()}-{host}" for host in "ab"]
    addresses = ["10.77.0.1", "10.77.0.2"]
    made = []
    try:
        try:
            for name in names:
                ip(f"netns add {name}")
                made.append(name)
            ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"ip netns cannot make two hosts: {getattr(error, 'stderr', error)}")
        for name, address in zip(names, addresses, strict=True):
            ip(f"-n {name} address add {address}/24 dev wire")
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")

        def enter(name, host, command):
            script = f"hostname {host}; {command}"
            return ["ip", "netns", "exec", name, "unshare", "--uts", "sh", "-c", script, "sh"]

        # It stands for ssh, whose first argument is the host and the rest a line for its shell.
        agent = Path("agent").resolve()
        on_second = shlex.join(enter(names[1], "second", 'eval "$*"'))
        agent.write_text(f'#!/bin/sh\nshift\nexec {on_second} "$@"\n')
        agent.chmod(0o755)
        mpirun = [*enter(names[0], "first", 'exec "$@"'), "mpirun", "--map-by", "node"]
        mpirun += ["--host", ",".join(addresses)]
        settings = {"plm_rsh_agent": agent, "btl": "self,vader,tcp"}
        yield TwoHosts(Launcher(tuple(mpirun), settings=tuple(settings.items())), names[1])
    finally:
        for name in made:
            ip(f"netns delete {name}")
