import io
import json
import re
import shutil
import subprocess

import matplotlib
import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, assert_close, formula_fit, regression, survey
from matplotlib.figure import Figure

import leastwise as lw
from leastwise.report.plots import kinds

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
AWKWARD = {
    "age": "<script>document.title='run'</script>",
    "dose": r"$\nocommand$",
    "noise": "[red]\x1b[31m",
}


def axes():
    return Figure().subplots()


@pytest.mark.parametrize(
    "kind", [k for k in ESTIMATORS if "Group" not in k.__name__ and "Elastic" not in k.__name__]
)
def test_every_plot_draws_something(kind):
    model, frame = formula_fit(kind)
    for name in kinds(model):
        ax = model.plot(name, frame, ax=axes())
        assert ax.has_data()
        assert ax.get_xlabel()


def test_plots_show_the_model():
    frame = survey().rename(columns=AWKWARD)
    model = lw.fit("y", frame, lw.LassoCV())
    ax = model.plot(ax=axes())
    assert_close(ax.lines[0].get_ydata(), model.cv_results_["mean_loss"])
    assert [line.get_xdata()[0] for line in ax.lines[1:]] == [model.alpha_min_, model.alpha_1se_]
    for against in ("alpha", "norm", "df"):
        ax = model.path_.plot(against, axes())
        ax.figure.savefig(io.BytesIO())  # mathematics would fail to parse here
        assert AWKWARD["dose"] in [text.get_text() for text in ax.texts]
    result = lw.bias_variance([lw.Ridge(1.0), lw.Ridge(50.0)], regression(30, 3)[0], [1, 1, 1], 1.0)
    widths = [bar.get_width() for bar in result.plot(ax=axes()).patches]
    assert_close(widths, result.table()[1::2][["squared_bias", "variance"]].T.to_numpy().ravel())


def test_users_text_stays_text_in_the_terminal_and_the_page(cli, tmp_path):
    survey().rename(columns=AWKWARD).to_csv(tmp_path / "a.csv", index=False)
    result = cli(
        "compare",
        tmp_path / "a.csv",
        "--target",
        "y",
        "--folds",
        3,
        "--report",
        tmp_path / "a.html",
    )
    page = (tmp_path / "a.html").read_text()
    assert "[red]" in result.out
    assert "\x1b" not in result.out + result.err + page
    assert "<script" not in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    headings = re.findall("Recommended|<h2>(.*)</h2>", page)
    assert headings == ["", "Comparison", "Variables", "Plots", "Notices", "How to reproduce this"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
@pytest.mark.parametrize("p", [1, 5000])
def test_the_page_fits_a_phone(p, tmp_path):
    X, y = regression(40, p)
    frame = pd.DataFrame(X).add_prefix("a_rather_long_name_for_a_column_").assign(y=y)
    page = lw.compare(frame, "y", cv=3, methods=["ridge", "forward"]).to_html(
        tmp_path / "page.html"
    )
    assert len(page) < 2_000_000
    (tmp_path / "frame.html").write_text(
        '<iframe src="page.html" width="360" onload="const d = '
        "this.contentDocument; document.title = "
        "JSON.stringify([d.documentElement.scrollWidth, "
        '[...d.images].map(i => i.naturalWidth)])"></iframe>'
    )
    flags = [
        "--headless",
        "--no-sandbox",
        "--allow-file-access-from-files",
        "--disable-background-networking",
    ]
    command = [
        "chromium",
        *flags,
        f"--user-data-dir={tmp_path}/profile",
        "--dump-dom",
        tmp_path / "frame.html",
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    width, images = json.loads(re.search("<title>(.*)</title>", dom)[1])
    assert width <= 360
    assert len(images) >= 3
    assert np.all(images)
