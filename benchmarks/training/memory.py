"""sparsetrain's peak memory, beside what the job itself needs."""

from dataclasses import replace
from itertools import product

from benchmarks.common.command import BF16_TABLE, NO_VALIDATION, Command
from benchmarks.common.jobs import Job
from benchmarks.training.results import Memory, Results

FLOAT_BYTES = 4


def allowance(data_bytes: int, job: Job, is_bf16: bool, validating: bool) -> int:
    """The weights and their moments; validation also keeps the best epoch's weights."""
    table = job.features * job.hidden[0]
    weights = FLOAT_BYTES * (job.parameters - table // 2 * is_bf16)
    moments = 2 * weights
    if job.optimizer == "rowwise_adagrad":
        moments = FLOAT_BYTES * (job.parameters - table + job.features)
    return round(1.15 * (data_bytes + (1 + validating) * weights + moments) + 30e6)


def data_bytes(job: Job) -> int:
    x, y = job.load()
    labels = (y.data, y.indices, y.indptr) if job.multilabel else (y,)
    return sum(array.nbytes for array in (x.data, x.indices, x.indptr, *labels))


def measure(command: Command, name: str, job: Job, results: Results) -> None:
    data = data_bytes(job)
    cases = [(job, False)]
    if job.is_mostly_table:
        cases += [(job, True), (replace(job, optimizer="rowwise_adagrad"), True)]
    for (case, is_bf16), validating in product(cases, (False, True)):
        flags = [*BF16_TABLE * is_bf16, *NO_VALIDATION * (not validating)]
        peak = command.train(case, 2, *flags).peak_bytes
        allowed = allowance(data, case, is_bf16, validating)
        words = f"bf16 table, {case.optimizer}" * is_bf16
        results.memory.append(Memory(name, validating, peak, allowed, words))
