"""Sphinx settings. The pages of the reference are generated from `leastwise.__all__`."""

import inspect
from importlib import import_module
from pathlib import Path

import leastwise

project, release = "leastwise", leastwise.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_show_copyright = False
default_role = "code"
smartquotes = add_module_names = False
myst_heading_anchors = 2
autodoc_typehints = "none"
numpydoc_show_class_members = False
numpydoc_attributes_as_param_list = True
toc_object_entries_show_parents = "hide"

RESULTS = {
    "Comparison": "leastwise.comparing.comparison",
    "Stability": "leastwise.resampling.stability",
    "ModelTable": "leastwise.report.model_table",
    "BiasVariance": "leastwise.resampling.bias_variance",
    "ProximalResult": "leastwise.solvers.proximal",
}


def page(name, module):
    """Document a function, or a class with its own methods and not scikit-learn's."""
    public = getattr(import_module(module), name)
    heading = f"{name}\n{'=' * len(name)}\n\n.. currentmodule:: {module}\n\n"
    if not inspect.isclass(public):
        return f"{heading}.. autofunction:: {name}\n"
    methods = [
        f"\n   .. automethod:: {method}\n"
        for method, function in inspect.getmembers(public, inspect.isfunction)
        if method[0] != "_" and function.__module__.startswith("leastwise")
    ]
    arguments = "" if hasattr(public, "fit") else "()"
    return f"{heading}.. autoclass:: {name}{arguments}\n{''.join(methods)}"


def write_reference(app):
    modules = dict.fromkeys(sorted(leastwise.__all__, key=str.lower), "leastwise") | RESULTS
    folder = Path(app.srcdir, "api")
    folder.mkdir(exist_ok=True)
    for name, module in modules.items():
        (folder / f"{module}.{name}.rst").write_text(page(name, module), "utf-8")
    listed = "".join(f"   ~{module}.{name}\n" for name, module in modules.items())
    contents = "".join(f"   {module}.{name}\n" for name, module in modules.items())
    (folder / "index.rst").write_text(
        f"Classes and functions\n=====================\n\n.. autosummary::\n   :nosignatures:\n\n"
        f"{listed}\n.. toctree::\n   :hidden:\n\n{contents}",
        "utf-8",
    )


def setup(app):
    app.connect("builder-inited", write_reference)
