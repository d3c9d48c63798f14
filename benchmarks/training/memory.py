"""sparsetrain's peak memory, beside what the job itself needs."""

from benchmarks.common.command import NO_VALIDATION, Command
from benchmarks.common.jobs import Job
from benchmarks.training.results import Memory, Results

FLOAT_BYTES = 4


def allowance(data_bytes: int, parameters: int, validating: bool) -> int:
    """The weights and Adam's two moments; validation also keeps the best epoch's weights."""
    copies = 4 if validating else 3
    return round(1.15 * (data_bytes + copies * FLOAT_BYTES * parameters) + 30e6)


def data_bytes(job: Job) -> int:
    x, y = job.load()
    labels = (y.data, y.indices, y.indptr) if job.multilabel else (y,)
    return sum(array.nbytes for array in (x.data, x.indices, x.indptr, *labels))


def measure(command: Command, name: str, job: Job, results: Results) -> None:
    data = data_bytes(job)
    for validating in False, True:
        peak = command.train(job, 2, *([] if validating else NO_VALIDATION)).peak_bytes
        allowed = allowance(data, job.parameters, validating)
        results.memory.append(Memory(name, validating, peak, allowed))
