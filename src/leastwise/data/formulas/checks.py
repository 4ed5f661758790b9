"""Refuse what a formula would otherwise take to mean something else than R does, or ignore."""

import ast
from collections.abc import Sequence
from itertools import combinations

from leastwise.core.errors import InputError, listing
from leastwise.data.formulas.variables import Variable

FACTOR_MAKERS = ("C", "factor", "relevel", "cut")
# The arguments that a function takes after its column: by position or name, and by name alone.
_ARGUMENTS = {
    "C": (("contrasts",), ("reference", "levels")),
    "factor": ((), ("levels",)),
    "relevel": (("ref",), ()),
    "cut": (("breaks", "labels"), ("right", "include_lowest")),
    "poly": (("degree",), ("raw",)),
    "bs": (("df", "knots", "degree"), ()),
    "ns": (("df", "knots"), ()),
    "cr": (("df", "knots"), ()),
    "scale": (("center", "scale"), ()),
}


def check_calls(text: str, tree: ast.expr) -> None:
    """Check the arguments of every call in an expression, and where its factors are made."""
    outer = [tree]
    while isinstance(node := outer[-1], ast.Call) and _name(node) in FACTOR_MAKERS and node.args:
        outer.append(node.args[0])
    for call in (each for each in ast.walk(tree) if isinstance(each, ast.Call) and each.args):
        name = _name(call)
        if name in FACTOR_MAKERS and (call not in outer or _name(outer[0]) == "cut" != name):
            raise InputError(f"{text!r} computes with a factor. Make the factor last.")
        if name in _ARGUMENTS or name == "center":
            given = _arguments(text, call)
            if given and call is not tree and name in FACTOR_MAKERS[:3]:
                raise InputError(f"In {text!r}, give the options to the outer call alone.")
            _check_values(text, name, given)


def _name(node: ast.expr) -> str:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def _arguments(text: str, call: ast.Call) -> dict[str, ast.expr]:
    by_position, by_name = _ARGUMENTS.get(_name(call), ((), ()))
    given = dict(zip(by_position, call.args[1:], strict=False))
    named = {str(each.arg): each.value for each in call.keywords}
    if len(call.args) - 1 > len(given) or not set(named) <= {*by_position, *by_name} - set(given):
        takes = listing([*by_position, *by_name]) or "no other argument"
        raise InputError(
            f"In {text!r}, {_name(call)} has an argument that it would not use. After its column "
            f"it takes {takes}. Give each by name, and once."
        )
    return given | named


def _check_values(text: str, name: str, given: dict[str, ast.expr]) -> None:
    def is_constant(key: str, kinds: type | tuple[type, ...]) -> bool:
        return isinstance(node := given.get(key), ast.Constant) and isinstance(node.value, kinds)

    coding, fault = given.get("contrasts"), None
    if {"df", "knots"} <= set(given):
        fault = "give df or knots, not both"
    elif {"contrasts", "reference"} <= set(given):
        fault = "give contrasts or reference, not both"
    elif name == "relevel" and not is_constant("ref", str):
        fault = 'give the reference as a level in quotes, as in ref="2". R reads 2 as a position'
    elif any(key in given and not is_constant(key, int) for key in ("df", "degree")):
        fault = "df and degree must be whole numbers"
    elif "labels" in given and isinstance(given["labels"], ast.Name | ast.Constant):
        fault = "labels must be a list of names"
    elif isinstance(coding, ast.Call) and len(coding.args) + len(coding.keywords) > (
        _name(coding) == "Treatment"
    ):
        fault = 'name the reference level, as in C(x, reference="a")'
    if fault:
        raise InputError(f"In {text!r}, {fault}.")


def refuse_what_r_leaves_out(
    variables: Sequence[Variable], terms: Sequence[Sequence[int]], intercept: bool,
    spanned: set[frozenset[int]],
) -> None:  # fmt: skip
    """Refuse terms whose columns span more than R's do.

    R gives a factor contrasts if the rest of its term lies within any earlier term. So in
    x:z + x:g it takes x to be in the model, and leaves out the slope of g's first level.
    """
    earlier: set[frozenset[int]] = set()
    in_r: set[frozenset[int]] = {frozenset()} if intercept else set()
    needs_constant = not intercept
    for term in map(frozenset, terms):
        factors = sorted(v for v in term if variables[v].is_factor)
        margins = {v: term - {v} for v in factors}
        full = [
            v
            for v, margin in margins.items()
            if margin and margin not in earlier and not any(margin <= other for other in earlier)
        ]
        if factors and needs_constant:
            full = list({factors[0], *full})
            needs_constant = False
        in_r |= {term - {*some} for k in range(len(full) + 1) for some in combinations(full, k)}
        earlier.add(term)
    if lacking := sorted(spanned - in_r, key=lambda subset: (len(subset), sorted(subset))):
        name = ":".join(variables[v].name for v in sorted(lacking[0])) or "1"
        raise InputError(
            f"The interactions need the term {name}, of which R would leave out a part. Add it to "
            "the formula."
        )
