"""Shows that contestants do the same work: from one start, the same steps must give one loss."""

from dataclasses import dataclass

from benchmarks.common.jobs import Job

TOLERANCE = 0.02
# A contestant that learned nothing must land well outside the tolerance.
LEAST_FALL = 5 * TOLERANCE
# Dropout's masks alone move a loss by about 0.5%, so sparsetrain's is then a mean over seeds.
DROPOUT_SEEDS = 4


@dataclass(frozen=True)
class Plan:
    """Passes over the file's first batches. The loss is the mean of the last pass."""

    batches: int
    passes: int
    stretch: int = 1  # times as many passes at a larger batch, whose loss falls more slowly

    def suited_to(self, job: Job, standard: Job) -> "Plan":
        """Rates that are not adapted to each weight need more passes still."""
        passes = self.passes * (self.stretch if job.batch_size > standard.batch_size else 1)
        passes *= 9 if job.optimizer in ("sgd", "adagrad") else 1
        return Plan(min(self.batches, job.rows // job.batch_size), passes)


# A wide table learns little from rows that it sees once, so it repeats a few batches. Under
# dropout, whose masks differ, only a mean over many is steady.
PLANS = {
    "narrow": Plan(625, 1),
    "text": Plan(2, 8),
    "click": Plan(2, 7),
    "recsys": Plan(1, 32, stretch=2),
}


def complaint(loss: float, reference: float, start: float) -> str:
    """What is wrong, or nothing. A loss that is not a number fails the comparisons."""
    if not reference <= (1 - LEAST_FALL) * start:
        return f"equal work is not shown: the loss only went from {start:.4f} to {reference:.4f}"
    if not abs(loss - reference) <= TOLERANCE * reference:
        return f"unequal work: a loss of {loss:.4f} against sparsetrain's {reference:.4f}"
    return ""
