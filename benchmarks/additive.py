"""The additive models beside the Explainable Boosting Machine and histogram boosting."""

import json
import warnings

import numpy as np
import pandas as pd
import workloads
from race import timed
from real_tables import ANCHORS, test_loss, warm_up
from sklearn import ensemble
from threadpoolctl import threadpool_limits

import leastwise as lw

_MOST_FOR_EBM = 500  # columns: on more it takes many minutes


def contestants(classes, n_columns):
    kind = "Classifier" if classes else "Regressor"
    found = {
        "ours": (lw.LogisticAdditive if classes else lw.Additive)(n_jobs=1),
        "boosting": getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0),
    }
    try:
        from interpret import glassbox
    except ImportError:
        return found
    ebm = getattr(glassbox, f"ExplainableBoosting{kind}")(outer_bags=2, n_jobs=1)
    return found | ({"EBM": ebm} if n_columns <= _MOST_FOR_EBM else {})


def against_boosting():
    """Fit each on one thread to seed 0 of every table, and give the test losses and the times."""
    import tables

    if not ANCHORS.is_file():
        print(f"additive: not run, because {ANCHORS} is absent. Set ANCHORS to its path.")
        return
    anchors, losses, seconds = json.loads(ANCHORS.read_text()), {}, {}
    warm_up()
    for table in tables.TABLES:
        train, test = tables.split(table)
        y, text = train.pop(table.target), train.select_dtypes(exclude=["number", "bool"]).columns
        types = {name: pd.CategoricalDtype(sorted(train[name].unique())) for name in text}
        train, test, cells = train.astype(types), test.astype(types), []
        for name, model in contestants(y.dtype.kind not in "fiu", train.shape[1]).items():
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                time = timed(lambda model=model, X=train, y=y: model.fit(X, y)).seconds
                loss = test_loss(model, test, table.target)
            loss /= anchors[table.name]["lasso_loss_by_seed"][0]
            losses[table.name, name], seconds[table.name, name] = loss, time
            cells.append(f"{name} {loss:.2f} in {time:.2f} s")
        print(f"    {table.name}: {'; '.join(cells)}", flush=True)
    losses, seconds = (pd.Series(each).unstack().dropna() for each in (losses, seconds))
    for name in losses:
        yield (
            f"{name}: loss over the lasso's, geometric mean",
            np.exp(np.log(losses[name]).mean()),
            None,
        )
        yield f"{name}: mean seconds", seconds[name].mean(), None
    if "EBM" in seconds:
        yield "our time over EBM's", seconds["ours"].sum() / seconds["EBM"].sum(), 0.1


def on_linear_data():
    """Give the cost of looking for curves where there are none, at 200 rows by 10 columns."""
    ratios, bent = [], []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(5200, 10))
        y = X[:, :5] @ rng.normal(size=5) + rng.normal(size=len(X))
        fits = [
            each.fit(X[:200], y[:200]) for each in (lw.Additive(), lw.LassoCV(standardize=True))
        ]
        ratios.append(np.divide(*(np.mean((y[200:] - fit.predict(X[200:])) ** 2) for fit in fits)))
        bent.append(len(fits[0].coef_) > 10 or "clip" in "".join(fits[0].coef_names_))
    yield "test loss over the lasso's, mean of 200 tables", np.mean(ratios), 1.05
    yield "share of them with a curve or a pair", np.mean(bent), None


def components():
    """Race tuned PCR and PLS against a grid search over 1 to 10 components, on five folds.

    Ours try every number of components in that time.
    """
    from sklearn.cross_decomposition import PLSRegression
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    X, y = workloads.make(workloads.SHAPES["tall"], 0)
    pipeline = make_pipeline(StandardScaler(), PCA(), LinearRegression())
    for kind, peer, name in (
        (lw.PCR, pipeline, "pca__n_components"),
        (lw.PLS, PLSRegression(), "n_components"),
    ):
        ours = min(
            (timed(lambda kind=kind: kind().fit(X, y)) for _ in range(3)), key=lambda t: t.seconds
        )
        search = GridSearchCV(peer, {name: range(1, 11)}, scoring="neg_mean_squared_error")
        theirs = timed(lambda search=search: search.fit(X, y)).seconds
        curve = ours.answer.cv_results_["mean_loss"][1:11]
        np.testing.assert_allclose(curve, -search.cv_results_["mean_test_score"], rtol=1e-8)
        yield f"{kind.__name__}: seconds", ours.seconds, None
        yield f"{kind.__name__}: our time over scikit-learn's", ours.seconds / theirs, 0.2
