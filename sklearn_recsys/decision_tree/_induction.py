"""From checked rows to a pruned tree, by the rules that tell one algorithm from another."""

from typing import Any, NamedTuple

import numpy as np

from .._core.rows import Rows
from .._data.dataset import Dataset
from .._data.encoded import as_matrix
from .._data.split import Split
from ..tree._binning import bin_table
from ._draft import Draft
from ._grower import Grower
from ._pessimistic import PessimisticPruner
from ._pruning import prune_by_loss
from ._sample import Sample, sample_of
from ._searcher import Searcher
from ._structure import SingleTree

MANY_VALUES_PER_ROW = 0.3
LEAST_ERRORS_SAVED = 1e-3


class Rules(NamedTuple):
    """From `max_depth` on, these are the estimators' parameters. Sizes are weights."""

    criterion: str
    is_multiway: bool  # a categorical split has a branch per value
    is_c45: bool  # gain ratio, its numeric cuts, and fractional rows
    min_samples_leaf: float
    min_samples_split: float
    row_weight: float  # what counts as one row
    directions: dict[int, int]  # monotonic constraints, by column
    n_drawn: int  # features, for each split
    seed: int
    max_depth: int | None
    max_leaf_nodes: int | None
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    max_bins: int | None
    early_stopping: bool
    pruning: str | None
    confidence: float
    subtree_raising: bool
    ccp_alpha: float


def _targets(data: Dataset) -> np.ndarray:
    return np.ascontiguousarray(data.y[:, None] if data.y.ndim == 1 else data.y)


def _sample(X: Any, rows: np.ndarray | None, data: Dataset) -> Sample:
    return sample_of(
        Rows(as_matrix(X, rows)), np.ascontiguousarray(_targets(data)[:, 0]), data.weights
    )


def induce(
    rules: Rules,
    split: Split,
    n_classes: int,
    n_values: dict[int, int],
    n_threads: int,
) -> SingleTree:
    """`n_classes` is 0 for regression, and `n_values` counts the categories by column."""
    training, validation, rows = split.training, split.validation(), split.rows()
    unit = rules.row_weight if rules.is_c45 or rules.pruning == "pessimistic" else 1
    if unit < 1:  # C4.5's formulas count rows
        training = training.replace(weights=training.weights / unit)
    X, targets, weights = training.X, training.y, training.weights
    bins = bin_table(X, rows, weights, n_values, rules.max_bins, n_threads)
    weight = len(targets) if weights is None else weights.sum()
    least = max(rules.min_samples_leaf / unit, rules.min_weight_fraction_leaf * weight)
    rules = rules._replace(min_samples_leaf=least, min_samples_split=rules.min_samples_split / unit)
    sample, held_out, validation_targets = _sample(X, rows, training), None, np.empty((0, 1))
    if validation:
        has_weight = validation.has_weight()
        validation = validation.take(has_weight)
        held_out = _sample(validation.X, has_weight, validation)
        validation_targets = _targets(validation)
    draft = Draft(rules, n_classes, n_values, _targets(training), validation_targets)

    # C4.5 distrusts the gain of columns with very many values, unless it has no other.
    many_values = MANY_VALUES_PER_ROW * weight
    if sum(n >= many_values for n in n_values.values()) == X.shape[1]:
        many_values = np.inf
    n_present = np.count_nonzero(np.bincount(targets.astype(np.intp))) if n_classes else 0
    searcher = Searcher(bins, draft, rules, int(n_present), many_values, n_threads)
    Grower(draft, searcher, rules).grow(sample, held_out)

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
    tree.nodes["weight"] *= unit
    if n_classes:
        tree.values[:] /= tree.values.sum(axis=1, keepdims=True)
    return tree.pruned_at(rules.ccp_alpha) if rules.ccp_alpha else tree
