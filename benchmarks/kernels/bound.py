"""The time that a step's arithmetic and its least memory traffic take on the machine's peaks."""

from dataclasses import dataclass

from benchmarks.common.step_work import NONZERO_BYTES, PARAMETER_BYTES, StepWork


@dataclass(frozen=True)
class Bound:
    flops: float
    traffic_bytes: float

    @staticmethod
    def of(work: StepWork) -> "Bound":
        """The arithmetic is that of the products. The traffic is the batch, and one
        read-modify-write of each parameter that the step updates, with its moments."""
        sparse_flops = 4 * work.nonzeros * work.table_width  # two products
        parameters = work.updated_table_parameters() + work.dense_parameters
        traffic = parameters * PARAMETER_BYTES + work.nonzeros * NONZERO_BYTES
        return Bound(work.dense_flops + sparse_flops, traffic)

    def seconds(self, flops_a_second: float, bytes_a_second: float) -> float:
        return self.flops / flops_a_second + self.traffic_bytes / bytes_a_second
