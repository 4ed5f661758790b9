"""Draw docs/performance.png from the table in docs/performance.md."""

from pathlib import Path

from matplotlib import pyplot

page = Path(__file__).parents[1] / "docs" / "performance.md"
cells = [line.replace("*", "").split("|")[1:-1] for line in page.read_text().splitlines()]
rows = [row for row in cells if len(row) == 8 and row[0].startswith(" `")][::-1]
names = [row[0].strip("` †") for row in rows]
ratios, targets = ([float(row[k]) for row in rows] for k in (4, 5))
colours = ["#2166ac" if r >= t else "#d95f02" for r, t in zip(ratios, targets, strict=True)]

ax = pyplot.subplots(figsize=(7, 6.5), layout="constrained")[1]
ax.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
ax.plot(targets, names, "k|", markersize=13, label="target")
ax.axvline(1, color="black", linewidth=0.8)
ax.set(xscale="log", xlim=(0.5, 2000), xlabel="the fastest peer's time divided by ours")
ax.legend(loc="lower right")
ax.figure.savefig(page.with_suffix(".png"), dpi=100)
