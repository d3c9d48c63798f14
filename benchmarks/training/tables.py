"""Results as Markdown."""

from statistics import median

from benchmarks.common.command import NAME
from benchmarks.common.markdown import megabytes, spread, table
from benchmarks.training.equal_work import TOLERANCE
from benchmarks.training.results import Results, Speed


def named(contestant: str, note: str) -> str:
    return f"{contestant} ({note})" if note else contestant


def speed_table(contest: str, speeds: list[Speed]) -> list[str]:
    ours = median(speeds[0].rows_a_second)
    rows = [
        [
            named(speed.contestant, speed.note),
            spread(speed.rows_a_second, ",.0f"),
            f"{1000 * speed.batch_size / median(speed.rows_a_second):.2f}",
            f"{ours / median(speed.rows_a_second):.1f}x",
            megabytes(speed.peak_bytes),
            f"{speed.loss:.4f}",
            f"{speed.loss / speed.reference_loss - 1:+.2%}",
        ]
        for speed in speeds
    ]
    title = f"Speed: {contest} (the loss starts at {speeds[0].starting_loss:.4f})"
    columns = f"contestant | rows a second | ms a step | {NAME}'s lead | peak MB | loss | off by"
    return table(title, columns, rows)


def time_to_target_table(results: Results) -> list[str]:
    rows = []
    for entry in results.time_to_target:
        if entry.contestant == NAME:
            ours = median(entry.seconds)
        rows.append(
            [
                f"{entry.data_set}, {entry.target}",
                named(entry.contestant, entry.note),
                spread(entry.seconds, ".2f") if entry.reached else "not reached",
                f"{median(entry.seconds) / ours:.1f}x" if entry.reached else "",
                len(entry.accuracies),
                f"{max(entry.accuracies):.4f}",
                megabytes(entry.peak_bytes),
            ]
        )
    columns = f"data, target | contestant | seconds | {NAME}'s lead | epochs | accuracy | peak MB"
    return table("From the process's start to a validation accuracy", columns, rows)


def scaling_table(results: Results) -> list[str]:
    rows = [
        [
            entry.workload,
            entry.case,
            spread(entry.epoch_seconds, ".3f"),
            entry.baseline,
            spread(entry.baseline_seconds, ".3f"),
            f"{entry.time_ratio:.2f}x",
            f"{1 / entry.time_ratio:.2f}x",
        ]
        for entry in results.scaling
    ]
    columns = "workload | case | seconds | against | seconds | time | speed"
    return table("Scaling: seconds an epoch", columns, rows)


def memory_table(results: Results) -> list[str]:
    usual = {(e.workload, e.validating): e.peak_bytes for e in results.memory if not e.flags}
    rows = [
        [
            named(entry.workload, entry.flags),
            "yes" if entry.validating else "no",
            megabytes(entry.peak_bytes),
            megabytes(entry.allowed_bytes),
            f"{entry.peak_bytes / entry.allowed_bytes:.2f}",
            f"{entry.peak_bytes / usual[entry.workload, entry.validating]:.2f}",
        ]
        for entry in results.memory
    ]
    columns = "workload | validation | peak MB | allowed MB | ratio | over fp32 Adam's peak"
    return table("Peak memory", columns, rows)


def verdict(results: Results) -> list[str]:
    if results.failures:
        return ["## FAILED", "", *(f"- {failure}" for failure in results.failures), ""]
    if any(len(speeds) > 1 for speeds in results.contests().values()):
        return [f"Equal work: with one optimizer, losses agree to within {TOLERANCE:.0%}.", ""]
    return []


def markdown(results: Results) -> str:
    machine = "; ".join(f"{name} {value}" for name, value in results.machine.items())
    lines = ["# Benchmark", "", f"{machine}.", "", "Figures are a median (least to most).", ""]
    for contest, speeds in results.contests().items():
        lines += speed_table(contest, speeds)
    lines += time_to_target_table(results) + scaling_table(results) + memory_table(results)
    return "\n".join(lines + verdict(results))
