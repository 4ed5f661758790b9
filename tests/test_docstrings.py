"""Every public docstring is valid numpydoc, names what exists, and has an example that runs."""

import doctest
import inspect
import re
import warnings

import matplotlib
import pytest
from helpers import ESTIMATORS, formula_fit, quick_instance
from matplotlib import pyplot
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import leastwise as lw
from leastwise.comparing.comparison import Comparison
from leastwise.report.model_table import ModelTable
from leastwise.resampling.bias_variance import BiasVariance
from leastwise.resampling.stability import Stability
from leastwise.solvers.proximal import ProximalResult

matplotlib.use("Agg")
RESULTS = [lw.ModelPath, Comparison, Stability, BiasVariance, ModelTable, ProximalResult]
OPTIONAL = {"GL01", "ES01", "SA01"}  # a line break before the summary, a longer one, and See Also


def public_objects():
    for owner in [*(getattr(lw, name) for name in lw.__all__), *RESULTS]:
        yield owner
        members = inspect.getmembers(owner, inspect.isfunction) if inspect.isclass(owner) else []
        for name, method in members:
            if name[0] != "_" and method.__module__.startswith("leastwise"):
                yield method


PUBLIC = {f"{each.__module__}.{each.__qualname__}": each for each in public_objects()}


@pytest.mark.parametrize("name", PUBLIC)
def test_it_is_numpydoc(name):
    never_built = {"PR01"} if PUBLIC[name] in RESULTS else set()
    errors = validate(name)["errors"]
    assert [error for error in errors if error[0] not in OPTIONAL | never_built] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_its_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    pyplot.close("all")
    assert attempted
    assert not failed


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_estimator_has_exactly_the_attributes_that_it_lists(kind):
    model, frame = formula_fit(kind)
    fits, known = [model], model.get_params()
    whole = frame.round({"y": 0}) if frame["y"].dtype == float else frame
    family = "poisson" if kind is lw.Mixed else "negative-binomial"
    for name, value in {"criterion": "cv", "family": family}.items():
        if name in known:
            other = quick_instance(kind).set_params(**{name: value})
            with warnings.catch_warnings(action="ignore", category=lw.DataWarning):
                fits.append(lw.fit("y ~ age + dose", whole, other))
    names = {name for fit in fits for name in dir(fit) if re.fullmatch(r"[a-z]\w*_", name)}
    assert {each.name for each in NumpyDocString(kind.__doc__)["Attributes"]} == names
