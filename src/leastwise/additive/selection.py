"""Which blocks an additive model has: pairs and labels join in rounds, and useless ones go."""

from functools import partial

import numpy as np

from leastwise.additive import monotone, screening
from leastwise.additive.convergence import converge
from leastwise.additive.fitting import Fit
from leastwise.additive.layout import Block, Layout, side_of
from leastwise.additive.offsetting import offsetting_curve
from leastwise.additive.passes import Sides

_ROUNDS = 2  # the second finds the pairs that the first ones hid
_UPDATES = 4  # of the variances, after each round
_MOST_SIDES = 40  # the strongest terms, among which pairs are looked for
_PAIR_FEATURES = 300  # the most that one round adds
_PAIRS_FOR_ONE = 100  # before the rows are seen, one pair in so many is expected to matter
_FEW_ROWS = 5  # that have the usual value in neither column: with fewer, a pair fits single rows
_LEAST_GAIN = 1e-5  # in a row's log likelihood, for a pair to be worth reading
_NOTHING = 1.0  # a block adds nothing if it lowers the deviance by less than noise would
_LUCKY = {"curve": 2.5, "pair": 15.0}  # the same for the luckiest of some curves, or of many pairs
_MOST_DROPPED = 0.002  # of the noise in a row: what the dropped blocks may come to together


def finish(fit: Fit) -> None:
    """Take a fit of the lines, curves and levels to the final model."""
    for _ in range(_ROUNDS):
        if not _admit(fit):
            break
        fit.alternate(_UPDATES // 2)  # with pairs, cross-products are most of the work
        fit.alternate(_UPDATES // 2, needs_products=False)
    noise = fit.dispersion * fit.settings.n
    while block := offsetting_curve(fit.layout, fit.equations, fit.coef, noise):
        fit.close(block)
        fit.alternate(2, needs_products=False)
    fit.undropped_variances = fit.variances.copy()
    if _drop(fit):
        fit.alternate(1, needs_products=False)
    converge(fit)
    while fit.settings.signs and _drop(fit):
        converge(fit)


def _admit(fit: Fit) -> bool:
    """Give the pairs and the labels that the residuals call for a place. Say whether any do."""
    layout = fit.layout
    axes = layout.axes
    sizes = fit.sizes()
    strengths = np.zeros(len(axes))
    for block, size in sizes.items():
        strengths[list(block.axes)] += size
    kept = tuple(pair for pair in layout.pairs if sizes[Block("pair", pair)] >= _NOTHING / 10)
    room = fit.settings.most_pairs - len(kept)
    paired = [a for a in np.argsort(-strengths, kind="stable").tolist() if axes[a].side and room]
    sides = Sides(axes, sorted(paired[:_MOST_SIDES]))
    labels = [a for a, axis in enumerate(axes) if not axis.blocks and a not in layout.large]
    if len(sides.places) < 2 and not labels:
        return False
    found = fit.passes.total(partial(screening.scores, fit.point, sides, labels))
    logs = screening.log_evidence(fit, sides, found)
    n_pairs = len(logs) - len(labels)
    fit.n_tested_pairs = max(fit.n_tested_pairs, n_pairs)
    new_labels = tuple(a for a in labels if logs[a,] > 0)
    new_pairs: list[tuple[int, int]] = []
    budget = min(_PAIR_FEATURES, fit.settings.n / 2)
    least = max(np.log(max(2, n_pairs / _PAIRS_FOR_ONE)), _LEAST_GAIN * fit.settings.n)
    for a, *others in sorted(logs, key=lambda key: -logs[key]):
        if others and logs[a, others[0]] > least and budget > 0 and len(new_pairs) < room:
            pair = a, others[0]
            terms = tuple(sorted(axes[each].term for each in pair))
            n_unusual = fit.settings.n * np.prod([1 - axes[each].masses.max() for each in pair])
            is_new = pair not in layout.pairs
            if is_new and n_unusual >= _FEW_ROWS and terms not in fit.settings.written:
                new_pairs.append(pair)
                budget -= side_of(axes[a]).size * side_of(axes[pair[1]]).size
    if not (new_pairs or new_labels):
        return False
    fit.move_to(Layout(layout.survey, (*kept, *new_pairs), layout.large + new_labels))
    fit.n_absent["pair"] = max(fit.n_tested_pairs - len(fit.layout.pairs), 0)
    fit.n_absent["labels"] = len(labels) - len(new_labels)
    return True


def _drop(fit: Fit) -> bool:
    """Drop the blocks that add nothing, alone or beside the others that go. Say if any did."""
    layout = fit.layout
    sizes = fit.sizes()
    lost = np.zeros((len(fit.coef), layout.core_size))  # the Hessian times what is dropped
    has_changed = False
    # To be rid of a curve or a pair is worth a little more, if the rows can afford it.
    extra = min(fit.settings.n / 100, 2 * _NOTHING)
    budget = _NOTHING + _MOST_DROPPED * fit.settings.n
    needed = monotone.lines_needed(layout, fit.settings.signs, sizes, _NOTHING)
    for block in sorted(sizes, key=sizes.__getitem__):
        at = layout.places[block]
        if block in fit.dropped or block.kind == "intercept" or block in needed:
            continue
        shared = 2 * np.sum(lost[:, at] * fit.coef[:, at]) if at.start < lost.shape[1] else 0.0
        cost = sizes[block] + shared / fit.dispersion
        allowed = budget + extra * (block.kind in _LUCKY)
        if sizes[block] >= _LUCKY.get(block.kind, _NOTHING) or cost > allowed:
            continue
        budget -= cost
        for k, products in enumerate(fit.products if at.start < lost.shape[1] else ()):
            lost[k] += fit.coef[k, at] @ products.core[at]
        fit.close(block)
        has_changed = has_changed or sizes[block] > 0
    return has_changed
