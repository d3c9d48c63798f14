"""What one training step has to do, as step_work.cpp counts it from the real batches."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

FLOAT_BYTES = 4
NONZERO_BYTES = 8
PARAMETER_BYTES = 3 * FLOAT_BYTES  # a weight and both of Adam's moments


@dataclass(frozen=True)
class StepWork:
    rows: float
    nonzeros: float
    columns: float  # distinct, in a batch
    features: float
    table_width: float
    touched_rows_only: float  # 1 where a step updates no other rows of the table, else 0
    dense_layers: float
    units: float
    dense_parameters: float
    dense_flops: float

    @staticmethod
    def of(counts: Mapping[str, float]) -> "StepWork":
        return StepWork(*(counts[field.name] for field in fields(StepWork)))

    def updated_table_parameters(self, owners: int = 1) -> float:
        rows = self.columns if self.touched_rows_only else self.features / owners
        return rows * self.table_width
