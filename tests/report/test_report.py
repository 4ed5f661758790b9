import html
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
HEADINGS = [
    "What matters",
    "How good it is",
    "What was done to the data",
    "Methods, tuning and diagnostics",
    "How to reproduce this",
]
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
        ax = model.plot(name, frame[:1] if name == "explain" else frame, ax=axes())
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
    assert headings == ["", *HEADINGS]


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


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_the_answer_comes_first_in_the_targets_units_and_fits_a_screen():
    result = lw.compare(survey(), "y", methods=["ols", "lasso"])
    top, text = str(result).split("\nDetails")[0], " ".join(str(result).split())
    errors = result.held_out_predictions().sub(survey()["y"], axis=0).pow(2).mean() ** 0.5
    assert f"typical error in y is {errors[result.best_name_]:#.3g}." in text
    assert f"guessing the mean has a typical error of {errors['baseline']:#.3g}." in text
    assert len(top.splitlines()) <= 24
    assert re.findall(r"^  (\w+): ", top, re.M)[1:4] == ["dose", "site", "age"]
    assert "Against the reference 'east', 'north' raises y by" in text


def test_a_turning_curve_and_a_logged_target_are_put_into_words():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(20, 60, 500), "union": rng.choice(["no", "yes"], 500)})
    noise = rng.normal(size=500) / 100
    frame["wage"] = np.exp(
        -((frame["age"] - 40) ** 2) / 400 + np.log(1.5) * (frame["union"] == "yes") + noise
    )
    text = words(
        lw.compare(frame, "log(wage) ~ poly(age, 2) + union", methods=["ols"], cv=3).to_html()
    )
    assert re.search(r"'yes' raises wage by (49\.\d+|50[.\d]*)% \(95% interval", text)
    assert re.search(
        r"Going from 2\d[.\d]* to (3[89]|4[01])[.\d]* raises .*?, and going on to .*? lowers it",
        text,
    )
    assert "predicts the logarithm of wage" in text


@pytest.mark.parametrize("rare", ["Yes", "Away"])
def test_a_rare_class_gets_a_threshold_from_held_out_rows(rare):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 2))
    hit = x[:, 0] + rng.logistic(size=1500) > 3
    frame = pd.DataFrame(x).add_prefix("x").assign(buys=np.where(hit, rare, "No"))
    result = lw.compare(frame, "buys", methods=["logistic"], cv=5)
    text, chance = words(result.to_html()), result.held_out_predictions()["logistic"]
    said, share = (chance >= 0.5) == (rare == "Yes"), float(f"{hit.mean():.2g}")
    assert f"catches {np.sum(said & hit)} of the {hit.sum()} rows with buys = {rare}" in text
    threshold = share if rare == "Yes" else 1 - share
    said = (chance >= threshold) == (rare == "Yes")
    assert f"try a threshold of {share:g} on the chance of buys = {rare}" in text
    assert f"flags {said.mean():.0%} of rows and catches {said[hit].mean():.0%}" in text
    cells = [np.sum(a & b) for b in (hit, ~hit) for a in (said, ~said)]
    assert f"{share:g} {' '.join(f'{each:,}' for each in cells)}" in text


@pytest.mark.parametrize(
    "flags",
    [
        "--target y",
        "--target y --method lasso --alpha 0.1",
        "--target y --method additive",
        "--target y --cluster site",
        "--target y --method ridge --stream",
        "--target site --method lda",
        "--target smoker --firth",
    ],
)
def test_one_fit_has_a_report(cli, tmp_path, flags):
    survey().rename(columns=AWKWARD).to_csv(tmp_path / "a.csv", index=False)
    cli("fit", tmp_path / "a.csv", *flags.split(), "--folds", 3, "--report", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert re.findall("<h2>(.*)</h2>", page) == HEADINGS
    assert "On rows that it did not see" in page
    assert "<script" not in page


def test_plots_share_one_scale():
    model = formula_fit(lw.LogisticLassoCV)[0]
    ax = model.plot("cv", ax=axes())
    assert "log loss" in ax.get_ylabel()
    assert_close(ax.lines[0].get_ydata(), model.cv_results_["mean_loss"] / 2)
    assert all("alpha = " in text.get_text() for text in ax.get_legend().get_texts())
    model = lw.fit("y ~ dose + I(age * 1000)", survey())
    drawn = model.plot("coefficients", survey(), ax=axes()).lines[-1].get_xdata()
    assert_close(drawn, model.coef_ * survey()[["dose", "age"]].std(ddof=0) * [1, 1000])


def test_models_side_by_side():
    frame = survey().rename(columns={"dose": "a_b & 5% <i>|"})
    small, large = (
        lw.fit("y ~ age", frame),
        lw.fit("y ~ .", frame, lw.LinearRegression(cov_type="HC3")),
    )
    table = lw.model_table(
        {"small": small, "large_1": large, "lasso": lw.fit("y", frame, lw.Lasso(0.3))}
    )
    lines = str(table).splitlines()
    at = next(k for k, line in enumerate(lines) if line.split()[:1] == ["age"])
    assert lines[at].split()[1:3] == [f"{fit.coef_[0]:.4g}" for fit in (small, large)]
    errors = [f"({fit.coef_table()['std_error']['age']:.4g})" for fit in (small, large)]
    assert lines[at + 1].split() == errors
    assert ["N", "120", "120", "120"] in [line.split() for line in lines]
    assert f"{small.fit_statistics()['r2'][0]:.3f}" in str(table)
    assert r"a\_b \& 5\% \textless{}i\textgreater{}\textbar{}" in table.to_latex()
    assert r"| a\_b &amp; 5% &lt;i&gt;\| |" in table.to_markdown()
    assert "a_b &amp; 5% &lt;i&gt;|" in table.to_html()
    assert "(2)" in str(lw.model_table([small, large]))
    with pytest.raises(lw.InputError, match="list or a dict"):
        lw.model_table([])


def test_a_rare_reference_is_not_the_measure_of_the_other_levels():
    frame = survey(300).rename(columns={"dose": "estimate"})
    frame.loc[0, ["site", "y"]] = "a one-off", -40.0
    text = words(lw.compare(frame, "y", methods={"plain": "y ~ ."}, cv=3).to_html())
    assert f"Against the commonest level {frame['site'].mode()[0]!r}" in text


def test_variables_that_cannot_change_alone_are_named():
    frame = survey().assign(end=lambda each: each["age"] + each["dose"])
    frame = frame.assign(
        twin=frame["noise"] + np.arange(120) % 2 / 9, y=frame["y"] + frame["noise"]
    )
    result = lw.compare(frame, "y ~ log(end - age) + site + noise + twin", methods=["ols"], cv=3)
    for text in (" ".join(str(result).split()), words(result.to_html())):
        assert "The formula ties end and age to other columns" in text
        assert "These move together" in text
