"""Typing errors are set aside, honest tails are not, and codes for missing are no quantities."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, noticed

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")


def table(n, seed):
    rng = np.random.default_rng(seed)
    columns = {
        "a": rng.normal(size=n), "b": rng.uniform(0, 10, n), "income": rng.lognormal(10, 0.6, n),
        "height": rng.normal(170, 10, n),
    }  # fmt: skip
    frame = pd.DataFrame(columns)
    return frame.assign(y=frame @ [10, 2, 3e-4, 0.3] + 50 + 3 * rng.normal(size=n))


def compared(data, **options):
    return lw.compare(data, "y", **{"methods": ["ols"], "cv": 3, **options})


def error(model, rows):
    return np.sqrt(np.mean((model.predict(rows) - rows["y"]) ** 2))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["y", "a", "b", "income", "height"])
@pytest.mark.parametrize("factor", [100, 0.01])
def test_three_typos_in_500_rows_do_no_harm(name, factor, seed):
    clean, new = table(500, seed), table(2000, 99)
    spoilt = clean.copy()
    spoilt.loc[[7, 8, 400], name] *= factor
    result = compared(spoilt)
    assert set(result.set_aside_) <= {7, 8, 400}
    assert error(result.best_, new) < 1.1 * error(compared(clean).best_, new)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, mean: mean * rng.lognormal(0, 0.4, len(mean)),
        lambda rng, mean: mean * rng.lognormal(0, 1.5, len(mean)),
        lambda rng, mean: rng.gamma(0.4, mean),
        lambda rng, mean: rng.gamma(0.7 * rng.poisson(0.2 * mean), 100),
        lambda rng, mean: mean**2 + 0.3 * rng.normal(size=len(mean)),
    ],
    ids=["log-normal", "wide-log-normal", "gamma", "tweedie", "curved"],
)
def test_an_honest_tail_is_no_typo(draw, seed):
    frame = table(800, seed)
    frame["y"] = draw(np.random.default_rng(seed + 50), np.exp(0.6 * frame["a"].to_numpy()))
    result = compared(frame)
    assert result.set_aside_ == []
    assert result.best_.predict(frame).mean() == pytest.approx(frame["y"].mean(), rel=0.05)


def test_a_few_dear_rows_of_one_level_explain_each_other():
    frame = table(500, 0).assign(kind=lambda f: np.where(f.index < 4, "castle", "flat"))
    assert compared(frame.assign(y=frame["y"] + 5000 * (frame.index < 4))).set_aside_ == []


def test_the_verdict_names_the_rows_and_gives_the_error_with_them():
    frame = table(500, 0).set_axis([f"r{k}" for k in range(500)])
    frame.loc["r7", "y"] *= 100
    result = compared(frame)
    with_it = 499 * result.table().loss["ols"] + error(result.best_, frame.loc[["r7"]]) ** 2
    assert (result.set_aside_, result.n_rows_) == (["r7"], 499)
    text = " ".join(str(result).split())
    assert f"row r7 in 'y'. With it, the typical error is {np.sqrt(with_it / 500):.0f}, not" in text
    assert compared(frame, outliers="keep").n_rows_ == 500
    model, said = noticed(lambda: lw.fit("y ~ .", frame))
    assert "row r7 in 'y'" in said
    assert model.fit_statistics()["n"].item() == 500


def test_no_more_than_one_row_in_a_hundred_is_set_aside():
    frame = table(500, 0)
    frame.loc[:7, "y"] *= 100 * np.arange(1, 9)
    result = compared(frame)
    assert result.set_aside_ == [3, 4, 5, 6, 7]
    assert any("rows 0, 1 and 2 in 'y'. They stay" in notice for notice in result.notices_)


def test_a_typo_does_not_spoil_a_model_of_classes():
    frame = table(500, 0).assign(y=lambda f: np.where(f["y"] > 130, "high", "low"))
    frame.loc[7, "height"] *= 100
    result = compared(frame, methods=["lda"])
    assert result.set_aside_ == [7]
    assert "With it, the log loss is" in " ".join(str(result).split())


def test_a_long_stream_finds_the_typo_that_a_random_sample_would_miss():
    frame = table(120_000, 0)
    frame.loc[[55_555, 100_001], "y"] *= 1000
    frame.loc[[3, 70_000, 90_000], "b"] = -999
    result = compared([frame[at : at + 30_000] for at in range(0, 120_000, 30_000)])
    assert (result.set_aside_, result.n_rows_) == ([55_555, 100_001], 119_998)
    assert_close(result.best_.coef_[:4], compared(frame).best_.coef_[:4], 1e-9)


@pytest.mark.parametrize(
    ("name", "codes"),
    [("b", [-999]), ("b", [-9]), ("height", [9999]), ("b", [97, 98, 99]), ("height", [0, 999.9])],
)
def test_a_code_for_missing_has_an_effect_of_its_own(name, codes, cli, tmp_path):
    frame = table(400, 0).assign(height=lambda f: f["height"] / 5 + 140)
    marks = {f"is_{k}": frame.index % 40 == k for k in range(len(codes))}
    for mark, code in zip(marks.values(), codes, strict=True):
        frame[name] = frame[name].mask(mark, code)
    result = compared(frame)
    expected = lw.fit("y ~ .", frame.assign(**marks))  # the indicators absorb the codes' values
    assert result.n_rows_ == 400
    assert_close(result.best_.predict(frame), expected.predict(frame.assign(**marks)))
    assert all(f"{code}" in " ".join(result.notices_) for code in codes)
    slope = result.best_.effects(frame).estimate[name]
    assert slope == pytest.approx(expected.coef_table().estimate[name])
    assert len(compared(frame, use=[name], outliers="keep").best_.coef_) == 4


@pytest.mark.parametrize(
    "values",
    [
        np.arange(400) % 100,
        np.minimum(np.arange(400) % 130, 99),
        10.0 ** (np.arange(400) % 5),
        np.resize([4, 5, 6, 8], 400),
    ],
    ids=["up-to-99", "capped-at-99", "doses", "cylinders"],
)
def test_a_value_beside_the_others_is_no_code(values):
    assert len(compared(table(400, 0).assign(z=values)).best_.coef_) == 5


def test_a_code_in_the_target_stops_and_asks(cli, tmp_path):
    table(200, 0).assign(y=lambda f: f["y"].mask(f.index < 3, -999)).to_csv(
        tmp_path / "a.csv", index=False
    )
    command = "compare", tmp_path / "a.csv", "--target", "y", "--methods", "ols"
    assert "--na -999" in cli(*command, code=2).err
    assert "197 rows" in cli(*command, "--na", "-999").out
    cli(*command, "--use", "y")


def test_a_tenfold_difference_is_never_close():
    rng = np.random.default_rng(0)
    people = np.append(rng.lognormal(9, 1, 199), 8e6)
    result = compared(pd.DataFrame({"people": people, "y": people / 50 + rng.normal(0, 20, 200)}))
    assert (result.n_rows_, result.contenders_) == (200, ["ols"])
    assert "close" not in str(result)
