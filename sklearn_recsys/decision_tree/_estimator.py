"""What all single trees share: the fitted model, the parameters, training and methods."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metaestimators import available_if

from .._base.callbacks import Reporter
from .._base.flexible import FlexibleTask, if_classifier
from .._core import parameters as accepts
from .._core.limits import MAX_ROWS
from .._core.rows import Rows
from .._core.stored import require
from .._core.threads import count_threads
from .._data.dataset import Dataset
from .._data.encoded import as_matrix
from .._data.split import Split
from .._data.targets import require_weight
from .._loss.objective import Objective
from ..tree._estimator import TreeEstimator
from ..tree._prediction import run_in_blocks
from ..tree._schema import Schema
from ..tree._sizes import Sizes
from ._docs import PARAGRAPHS
from ._induction import Rules, induce
from ._precision import Twins
from ._structure import SingleTree
from ._walker import Walker


class TreeModel:
    """If it `spreads`, a row with a missing value goes down every branch."""

    def __init__(
        self, objective: Objective, schema: Schema, tree: SingleTree, spreads: bool
    ) -> None:
        self.objective = objective
        self.schema = schema
        self.tree = tree
        self.spreads = spreads
        self.arrays: Bunch | None = None  # `tree_`, once it has been asked for
        self._walker = Walker(tree, spreads)

    @cached_property
    def twins(self) -> Twins:
        return Twins(self.tree.nodes)

    @property
    def n_targets(self) -> int:
        return 1 if self.objective.n_classes else self.tree.values.shape[1]

    def require_one_target(self, done: str) -> None:
        if self.n_targets > 1:
            raise ValueError(f"A tree of several targets cannot be {done}. Fit one for each.")

    def values(self, X: Any, n_jobs: int | None) -> np.ndarray:
        out = np.zeros((X.shape[0], self.tree.values.shape[1]))
        return run_in_blocks(
            self._walker.add_values, self._walker.steps_per_row, X, out, n_jobs, reads_columns=False
        )

    def leaves(self, X: Any, n_jobs: int | None) -> np.ndarray:
        out = np.empty(X.shape[0], np.int32)
        return run_in_blocks(
            self._walker.find_leaves,
            self._walker.steps_per_row,
            X,
            out,
            n_jobs,
            reads_columns=False,
        )

    def paths(self, X: Any) -> sp.csr_matrix:
        parts = self._walker.paths(Rows(as_matrix(X)))
        return sp.csr_matrix(parts, (X.shape[0], len(self.tree.nodes)))

    def to_state(self) -> dict[str, Any]:
        return self.tree.to_state() | {
            "objective": self.objective.to_state(),
            "n_targets": self.n_targets,
            "schema": self.schema.to_state(),
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], objective: Objective, n_columns: int, spreads: bool
    ) -> "TreeModel":
        n_targets = state["n_targets"]
        require(accepts.integer(1).test(n_targets), "n_targets is out of range")
        tree = SingleTree.from_state(state, n_columns, objective.n_classes or n_targets)
        return cls(objective, Schema.from_state(state["schema"], n_columns), tree, spreads)


@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTree(FlexibleTask, TreeEstimator):
    """An algorithm sets the class variables, and may override `_criterion`."""

    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_leaf: float = 0
    min_samples_split: float = 0
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    early_stopping: bool = False
    pruning: str | None = None
    confidence: float = 0.25
    subtree_raising: bool = True
    ccp_alpha: float = 0.0
    validation_fraction: float = 0.25
    max_bins: int | None = None
    categorical_features: Any = None
    class_weight: dict | str | None = None
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None

    _is_multiway: ClassVar = False
    _is_c45: ClassVar = False
    _paragraphs = PARAGRAPHS
    _task_parameter = "criterion"
    _accepts: ClassVar = {
        "max_depth": accepts.integer(1) | accepts.NONE,
        "max_leaf_nodes": accepts.integer(2) | accepts.NONE,
        "min_samples_leaf": accepts.PENALTY,
        "min_samples_split": accepts.PENALTY,
        "min_weight_fraction_leaf": accepts.real("a number from 0 to 0.5", lambda v: 0 <= v <= 0.5),
        "min_impurity_decrease": accepts.NON_NEGATIVE,
        "early_stopping": accepts.BOOLEAN,
        "pruning": accepts.one_of("pessimistic", "reduced_error") | accepts.NONE,
        "confidence": accepts.real("a number above 0, up to 0.5", lambda v: 0 < v <= 0.5),
        "subtree_raising": accepts.BOOLEAN,
        "ccp_alpha": accepts.NON_NEGATIVE,
        "validation_fraction": accepts.OPEN_FRACTION,
        "class_weight": accepts.CLASS_WEIGHT,
        "random_state": accepts.RANDOM_STATE,
    }

    # A tree gives probabilities directly, and has no raw scores.
    decision_function = available_if(lambda _: False)(FlexibleTask.decision_function)

    def _criterion(self) -> str:
        return "entropy"

    def _regression_hint(self) -> str:
        return 'CARTTree(criterion="squared_error")'

    def _new_objective(self) -> Objective:
        return super()._new_objective() if self._classifies() else Objective("squared_error")

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.pruning == "pessimistic" and not self._classifies():
            raise ValueError(
                'pruning="pessimistic" counts wrong labels. For regression, use ccp_alpha or '
                'pruning="reduced_error".'
            )

    def _holds_out(self) -> bool:
        return self.early_stopping or self.pruning == "reduced_error"

    def _require_use_for_validation(self) -> None:
        if not self._holds_out():
            raise ValueError(
                'X_val would go unused. Set pruning="reduced_error" or early_stopping=True.'
            )

    def _restated(self, schema: Schema, table: Any, data: Dataset) -> Schema:
        """An algorithm's chance to change the categories that were found in X."""
        return schema

    def _train(self, source: tuple[Dataset, Dataset], reporter: Reporter) -> None:
        training, validation_given = source
        self._forget()
        table = self._read(training.X, reset=True)
        found = self._new_schema(table).extended(table)
        given = self._check_data(training.replace(X=found.encode(table)))
        data = self._weigh_classes(given, given)
        require_weight(data.weights)
        sizes = Sizes.of(data, given.weights)
        schema = self._restated(found, table, data)
        if schema.to_state() != found.to_state():
            data = data.replace(X=schema.encode(table))
        self._model = Bunch(schema=schema)  # all that reading X_val needs
        validation = self._check_validation_data(validation_given, given)
        if validation and validation.y.shape[1:] != data.y.shape[1:]:
            raise ValueError("y_val needs as many columns as y.")
        del table, given
        objective, n_threads = self._new_objective(), count_threads(self.n_jobs)
        rows = None
        if self._holds_out() and not validation:
            rows = self._validation_rows(data, self.validation_fraction, self._draw_seed())
        split = Split(data, rows, validation)
        tree = induce(self._rules(sizes, data), split, objective.n_classes, schema.sizes, n_threads)
        self._model = TreeModel(objective, schema, tree, self._is_c45)

    def _rules(self, sizes: Sizes, data: Dataset) -> Rules:
        names = Rules._fields[Rules._fields.index("max_depth") :]
        return Rules(
            criterion=self._criterion(),
            is_multiway=self._is_multiway,
            is_c45=self._is_c45,
            min_samples_leaf=sizes.in_weight("min_samples_leaf", self.min_samples_leaf),
            min_samples_split=sizes.in_weight("min_samples_split", self.min_samples_split, 2),
            row_weight=sizes.row,
            directions={},
            n_drawn=self.n_features_in_,
            seed=0,
            **{name: getattr(self, name) for name in names},
        )

    def cost_complexity_pruning_path(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **validation: ArrayLike | None,
    ) -> Bunch:
        """Fit a copy with ``ccp_alpha=0``, and list the values that would prune it further.

        Parameters
        ----------
        X, y, sample_weight : array-like
            As for `fit`.
        **validation : array-like
            `fit`'s `X_val`, `y_val` and `sample_weight_val`.

        Returns
        -------
        Bunch
            `ccp_alphas` rises from 0 to the value that leaves only the root. `impurities` holds
            the weighted mean impurity of the leaves at each.
        """
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight, **validation)
        _, alphas, impurities = whole._model.tree.weakest_links()
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def _upgrade(self, state: dict[str, Any]) -> dict[str, Any]:
        state = super()._upgrade(state)
        if state["format_version"] > 2 or (model := state["model"]) is None:
            return state
        n_rows = np.ceil(np.nan_to_num(model["weight"]).clip(0, MAX_ROWS)).astype(np.int64)
        return state | {"model": model | {"n_rows": n_rows, "n_targets": 1}}

    def _load_model(self, state: dict[str, Any]) -> TreeModel:
        objective = self._load_objective(state)
        return TreeModel.from_state(state, objective, self.n_features_in_, self._is_c45)

    def _scores(self, X: Any) -> np.ndarray:
        return self._fitted_model.values(self._check_X(X), self.n_jobs)

    def _predictions(self, scores: np.ndarray) -> np.ndarray:
        if self._classifies():
            return self.classes_[scores.argmax(axis=1)]
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @if_classifier
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each class's share of the training weight in the row's leaf.

        $takes_rows

        $returns_by_class
        """
        return self._scores(X)

    @if_classifier
    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the logarithm of `predict_proba`, which is -inf for a class that a leaf lacks.

        $takes_rows

        $returns_by_class
        """
        with np.errstate(divide="ignore"):
            return np.log(self._scores(X))

    def apply(self, X: ArrayLike) -> np.ndarray:
        """Return the leaf that each row reaches.

        $takes_rows

        Returns
        -------
        ndarray of shape (n_samples,)
            Node numbers, which run level by level from 0 at the root. Where C4.5 would split a
            row among the branches, the heaviest is followed.
        """
        return self._fitted_model.leaves(self._check_X(X), self.n_jobs)

    def decision_path(self, X: ArrayLike) -> sp.csr_matrix:
        """Return the nodes that each row passes through.

        $takes_rows

        Returns
        -------
        sparse matrix of shape (n_samples, n_nodes)
            1 for each node on a row's path. Where C4.5 splits a row, the share that arrives.
        """
        return self._fitted_model.paths(self._check_X(X))

    def get_depth(self) -> int:
        """Return the most splits between the root and a leaf."""
        return int(self._fitted_model.tree.nodes["depth"][-1])

    def get_n_leaves(self) -> int:
        """Return the number of leaves, with those that no training row reached."""
        return int(np.count_nonzero(self._fitted_model.tree.nodes["n_children"] == 0))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in impurity."""
        gains = self._fitted_model.tree.gains_by_column(self.n_features_in_)
        return gains / (gains.sum() or 1.0)
