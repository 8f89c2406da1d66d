"""From checked rows to a pruned tree."""

from typing import NamedTuple

import numpy as np

from .._base.supervised import Data
from .._core.rows import Rows
from .._data.encoded import as_matrix
from ..tree._binning import bin_table
from ._draft import Draft
from ._grower import Grower
from ._pessimistic import PessimisticPruner
from ._pruning import prune_by_loss
from ._rules import Rules
from ._sample import Sample, sample_of
from ._searcher import Searcher
from ._structure import SingleTree

MANY_VALUES_PER_ROW = 0.3
LEAST_ERRORS_SAVED = 1e-3


class Selection(NamedTuple):
    """Some of the rows, by a mask. All of them have a positive weight."""

    data: Data
    rows: np.ndarray

    @property
    def mask(self) -> np.ndarray | None:
        return None if self.rows.all() else self.rows

    def sample(self) -> Sample:
        X, targets, weights = self.data.targets_of(self.rows)
        return sample_of(Rows(as_matrix(X, self.mask)), targets, weights)


def induce(
    rules: Rules,
    training: Selection,
    held_out: Selection | None,
    n_classes: int,
    n_values: dict[int, int],
    n_threads: int,
) -> SingleTree:
    """`n_classes` is 0 for regression, and `n_values` counts the categories by column."""
    X, targets, weights = training.data.targets_of(training.rows)
    bins = bin_table(X, training.mask, weights, n_values, rules.max_bins, n_threads)
    weight = len(targets) if weights is None else weights.sum()
    least = max(rules.min_samples_leaf, rules.min_weight_fraction_leaf * weight)
    rules = rules._replace(min_samples_leaf=least)
    n_rows = max(len(targets), len(held_out.rows) if held_out else 0)
    draft = Draft(rules, n_classes or 1, n_values, n_rows)

    # C4.5 distrusts the gain of columns with very many values, unless it has no other.
    many_values = MANY_VALUES_PER_ROW * weight
    if sum(n >= many_values for n in n_values.values()) == X.shape[1]:
        many_values = np.inf
    n_present = np.count_nonzero(np.bincount(targets.astype(np.intp))) if n_classes else 0
    searcher = Searcher(bins, draft, rules, int(n_present), many_values, n_threads)
    sample = training.sample()
    Grower(draft, searcher, rules).grow(sample, held_out.sample() if held_out else None)

    nodes, sums, _ = draft.arrays()
    if rules.is_c45:
        prune_by_loss(nodes, np.maximum(nodes["weight"] - sums.max(axis=1), 0), LEAST_ERRORS_SAVED)
    if rules.pruning == "reduced_error":
        prune_by_loss(nodes, nodes["loss"], 0)
    elif rules.pruning == "pessimistic":
        has_fractions = rules.is_c45 and bool(np.asarray(bins.features)["has_missing"].any())
        pruner = PessimisticPruner(draft, rules.confidence, rules.subtree_raising, has_fractions)
        pruner.prune(sample)
    tree = SingleTree(*draft.arrays()).compacted()
    if n_classes:
        tree.values[:] /= tree.values.sum(axis=1, keepdims=True)
    return tree.pruned_at(rules.ccp_alpha) if rules.ccp_alpha else tree
