"""A booster's leaves as features for a linear model or an FM.

A stored encoder keeps its boosters in `estimators_`, and its number of leaves in `n_columns`.
"""

from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from .._base.callbacks import Reporter
from .._base.estimator import Estimator
from .._base.logs import DESCRIBE_ROWS
from .._base.sparse_output import SparseTransformer
from .._core import parameters as accepts
from .._core.blocks import blocks
from .._core.stored import require
from .._data.dataset import Dataset
from .._data.encoded import as_matrix
from .._data.metadata import check_groups
from .._data.row_keys import row_keys_of
from .._data.split import fold_numbers, folds_by_content
from .._data.targets import check_weights
from ._booster import Booster
from ._ranker import SecondOrderBoostingRanker
from ._second_order import SecondOrderBoosting

# A row with so many copies, and this share of all, may be the only one of its kind to learn from.
COMMON_ROW, COMMON_SHARE = 20, 0.01


def _folds_of_groups(groups: Any, n_rows: int, n_folds: int) -> np.ndarray:
    numbers = check_groups(groups, n_rows)
    return fold_numbers(n_folds, np.random.default_rng(0), np.zeros(n_rows, bool), numbers)


def _is_usable(estimator: Any) -> bool:
    if isinstance(estimator, FrozenEstimator):
        return isinstance(estimator.estimator, Booster)
    return isinstance(estimator, Booster) and not isinstance(estimator, SecondOrderBoostingRanker)


class Leaves:
    """Numbers the leaves of some boosters in one run. The boosters store themselves."""

    def __init__(self, boosters: list[Booster]) -> None:
        self.models = [booster._model for booster in boosters]
        is_leaf = [model.forest.nodes["left"] == 0 for model in self.models]
        starts = np.cumsum([0, *map(np.count_nonzero, is_leaf)])
        self.columns = [np.cumsum(mask) - 1 + starts[i] for i, mask in enumerate(is_leaf)]
        self.n_columns = int(starts[-1])

    def encode(self, X: Any, n_jobs: int | None, folds: np.ndarray | None = None) -> sp.csr_matrix:
        if folds is None:
            folds = folds_by_content(row_keys_of(X, rounds=True), len(self.models))
        sizes = np.array([model.forest.n_trees for model in self.models])[folds]
        indptr = np.append(0, np.cumsum(sizes))
        indices = np.empty(indptr[-1], np.int32)
        for fold, model in enumerate(self.models):
            rows, roots = np.flatnonzero(folds == fold), model.forest.roots[:-1]
            for block in blocks(len(rows), 8 * len(roots)):
                part = model.encoding.extend(as_matrix(X, rows[block]))
                places = indptr[rows[block], None] + np.arange(len(roots))
                indices[places] = self.columns[fold][model.leaves(part, n_jobs) + roots]
        ones = np.ones(len(indices), np.float32)
        return sp.csr_matrix((ones, indices, indptr), (len(folds), self.n_columns))

    def names(self) -> list[str]:
        return [
            f"booster{fold}_tree{tree}_node{node}"
            for fold, model in enumerate(self.models)
            for tree, (nodes, _) in enumerate(model.trees())
            for node in np.flatnonzero(nodes["left"] == 0)
        ]

    def to_state(self) -> dict[str, Any]:
        return {"n_columns": self.n_columns}


@dataclass(repr=False, eq=False)
class LeafEncoder(SparseTransformer, Estimator):
    """Encode each row by the leaves that it reaches in a booster's trees.

    Leaves look better on the rows that grew them than they are, which would mislead the next model.
    So rows are dealt into folds by a hash of their content, and a row is always encoded by a
    booster that never saw its fold, in `fit_transform` and in `transform` alike. With `groups`,
    the training rows are dealt by group instead, which only `fit_transform` can follow.

    Parameters
    ----------
    estimator : booster or FrozenEstimator, default=None
        The booster to clone for each fold. None is a `SecondOrderBoosting` classifier with 20 trees
        of 8 leaves, as many more features make the next model overfit. A frozen booster encodes
        all rows as it is; it should have been fitted on other rows than the next model.
    n_folds : int, default=2
        The number of boosters. With more, each has more rows, and its leaves' weights have fewer.

    Attributes
    ----------
    estimators_ : list of boosters
        One for each fold.
    $columns

    References
    ----------
    He et al. (2014), "Practical lessons from predicting clicks on ads at Facebook".

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_recsys import FTRLClassifier, LeafEncoder
    >>> X, y = make_circles(2000, noise=0.02, random_state=0)
    >>> model = make_pipeline(LeafEncoder(), FTRLClassifier()).fit(X[:1500], y[:1500])
    >>> round(model.score(X[1500:], y[1500:]), 1)
    1.0
    """

    estimator: Any = None
    n_folds: int = 2

    _accepts: ClassVar = {
        "estimator": accepts.NONE
        | accepts.Accepts("a booster (frozen, if it is a ranker)", _is_usable),
        "n_folds": accepts.integer(2, 100),
    }
    __metadata_request__fit: ClassVar = DESCRIBE_ROWS

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.target_tags.required = not isinstance(self.estimator, FrozenEstimator)
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit a booster for each fold, unless `estimator` is frozen.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or list of dicts
            As for a booster.
        y : array-like of shape (n_samples,), default=None
            The targets. A frozen booster needs none.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        $groups_and_time
        $offset

        $returns_self
        """
        self._check_parameters()
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        reporter = Reporter(self, X, y, sample_weight)
        with self._all_or_nothing(), reporter.task("fit", 0 if is_frozen else self.n_folds):
            if is_frozen:
                boosters = [copy(self.estimator.estimator)]  # to outlive a refit of the original
                boosters[0]._check_fitted()
                boosters[0]._encode(X)
            else:
                given = Dataset(X, y, sample_weight, groups=groups, time=time, offset=offset)
                boosters = self._fit_folds(given, reporter)
            self._forget()
            self.estimators_, self._model = boosters, Leaves(boosters)
            for name in {"n_features_in_", "feature_names_in_"} & vars(boosters[0]).keys():
                setattr(self, name, getattr(boosters[0], name))
        return self

    def fit_transform(self, X: ArrayLike, y: Any = None, **metadata: Any) -> Any:
        """Fit, and encode the same rows. With `groups`, each by a booster that never saw its group.

        Parameters
        ----------
        X, y : array-like
            As in `fit`.
        **metadata : array-like
            The `sample_weight`, `groups`, `time` and `offset` of `fit`.

        Returns
        -------
        CSR matrix of shape (n_samples, n_leaves)
            In float32.
        """
        first, groups = self.fit(X, y, **metadata).estimators_[0], metadata.get("groups")
        folds = (
            None if groups is None else _folds_of_groups(groups, len(groups), len(self.estimators_))
        )
        return self._model.encode(first._encode(X), first.n_jobs, folds)

    def _fit_folds(self, given: Dataset, reporter: Reporter) -> list[Booster]:
        template = self.estimator
        if template is None:
            template = SecondOrderBoosting(
                n_estimators=20, learning_rate=0.35, max_leaf_nodes=8, early_stopping=False
            )
        reader = clone(template)
        reader._check_parameters()
        table = reader._read(given.X, reset=True)
        keys = row_keys_of(reader._new_schema(table).extended(table).encode(table), rounds=True)
        weights = np.ones(len(keys))
        if given.weights is not None:
            weights = check_weights(given.weights, len(keys))
        if given.groups is None:
            folds = folds_by_content(keys, self.n_folds)
            _, kinds = np.unique(keys, return_inverse=True)
            least = max(COMMON_ROW, COMMON_SHARE * weights.sum())
            folds[np.bincount(kinds, weights)[kinds] >= least] = -1
        else:
            folds = _folds_of_groups(given.groups, len(keys), self.n_folds)
            if len(np.unique(folds[weights > 0])) == 1:
                raise ValueError(
                    "No booster may encode a group that it has seen, but all rows with weight are "
                    "in one fold. Pass more groups, or none."
                )
        metadata = {"groups": given.groups, "time": given.time, "offset": given.offset}
        boosters = []
        for fold in range(self.n_folds):
            # A weight of zero leaves a row out, and all boosters with one schema and all classes.
            kept = weights * (folds != fold)
            arguments = given.X, given.y, kept if kept.any() else weights
            boosters.append(reporter.fit_inner(clone(template), *arguments, **metadata))
        return boosters

    def transform(self, X: ArrayLike) -> sp.csr_matrix:
        """Return a column for each leaf, and in each row a 1 for each tree of its booster.

        $takes_rows

        Returns
        -------
        CSR matrix of shape (n_samples, n_leaves)
            In float32.
        """
        self._check_fitted()
        first = self.estimators_[0]
        return self._model.encode(first._encode(X), first.n_jobs)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of each leaf, such as "booster0_tree3_node12".

        Parameters
        ----------
        input_features : array-like, default=None
            Ignored.

        Returns
        -------
        ndarray of str
            A name for each column of the output.
        """
        return np.array(self._fitted_model.names(), object)

    def _load_model(self, state: dict[str, Any]) -> Leaves:
        widths = {booster.n_features_in_ for booster in self.estimators_}
        require(widths == {self.n_features_in_}, "the boosters do not fit the columns")
        leaves = Leaves(self.estimators_)
        require(leaves.n_columns == state["n_columns"], "the boosters do not fit the leaves")
        return leaves
