"""Rows per second as bars, in colours that suit both light and dark pages."""

from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure

from benchmarks.common.command import NAME
from benchmarks.training.results import Results

INK = "#7d8590"
OURS = "#2f81f7"
STYLE = {
    "font.size": 10,
    "text.color": INK,
    "ytick.color": INK,
    # Text stays text, and ids are the same at every drawing.
    "svg.fonttype": "none",
    "svg.hashsalt": NAME,
}


def draw(results: Results, path: Path) -> None:
    contests = results.contests()
    heights = [len(speeds) for speeds in contests.values()]
    with matplotlib.rc_context(STYLE):
        figure = Figure((7.5, 0.23 * sum(heights) + 0.4 * len(heights)), layout="constrained")
        panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for panel, (contest, speeds) in zip(panels, contests.items(), strict=True):
            rates = {speed.contestant: median(speed.rows_a_second) for speed in speeds}
            names = sorted(rates, key=rates.__getitem__)
            colours = [OURS if name.startswith(NAME) else INK for name in names]
            # A clip path's id would change with the layout's last bits.
            bars = panel.barh(names, sorted(rates.values()), 0.7, color=colours, clip_on=False)
            labels = [
                f"{rates[name]:,.0f}"
                + ("" if name == NAME else f"  ({rates[NAME] / rates[name]:.1f}x the time)")
                for name in names
            ]
            panel.bar_label(bars, labels, padding=4)
            panel.set_title(f"{contest}: rows a second", loc="left", size=10, weight="bold")
            panel.set(xlim=(0, 1.15 * max(rates.values())), xticks=[], frame_on=False)
            panel.tick_params(length=0)
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
