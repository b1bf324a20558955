"""Speed-ups as bars. Importing this needs matplotlib."""

from collections.abc import Mapping

from tsfast.data.figures import Figure


def speed_up_bars(groups: Mapping[str, Mapping[str, float]], heading: str) -> Figure:
    """A panel for each group, with a scale of its own and a line at 1x."""
    counts = [len(bars) for bars in groups.values()]
    height = 0.5 + 0.28 * sum(counts) + 0.35 * len(counts)
    figure = Figure(figsize=(8, height), layout="constrained", facecolor="white")
    axes = figure.subplots(len(counts), height_ratios=counts, squeeze=False)[:, 0]
    for axis, (title, bars) in zip(axes, groups.items(), strict=True):
        values = list(bars.values())
        drawn = axis.barh(list(bars), values, 0.7, color="tab:blue")
        axis.bar_label(drawn, [f"{v:,.0f}x" if v >= 20 else f"{v:.1f}x" for v in values], padding=3)
        axis.axvline(1, color="0.2", linewidth=0.8, linestyle=":")
        axis.set(xlim=(0, 1.12 * max(1, *values)), ylim=(len(values) - 0.5, -0.5), xticks=[])
        axis.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axis.spines[["top", "right", "bottom"]].set_visible(False)
        axis.tick_params(length=0)
    figure.suptitle(heading, x=0.01, ha="left")
    return figure
