"""Draw docs/performance.png from the table of races in docs/performance.md."""

from pathlib import Path

from matplotlib import pyplot

page = Path(__file__).parents[1] / "docs" / "performance.md"
cells = [line.split("|")[1:-1] for line in page.read_text().splitlines()]
races = [row for row in cells if len(row) == 8 and row[0].startswith(" `")]
ratios, names = zip(*sorted((float(row[6]), row[0].strip("` ")) for row in races), strict=True)
colours = ["#2166ac" if ratio >= 1 else "#d95f02" for ratio in ratios]

ax = pyplot.subplots(figsize=(7, 7), layout="constrained")[1]
bars = ax.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
ax.bar_label(bars, [f"{ratio:g}" for ratio in ratios], padding=3, fontsize=9)
ax.axvline(1, color="black", linewidth=0.8)
ax.set(xscale="log", xlim=(0.3, 1000), xlabel="the fastest peer's time divided by ours")
ax.margins(y=0.01)
ax.figure.savefig(page.with_suffix(".png"), dpi=100)
