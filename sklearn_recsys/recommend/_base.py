"""The parameters of `Recommender`, and how it reads and checks what it is given."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import ClassifierTags, RegressorTags, Tags

from .._base.supervised import Supervised
from .._core import parameters as accepts
from .._data.encoded import ColumnTable
from .._data.frames import is_records
from .._data.targets import row_weights
from .._data.values import key_of
from .._loss.objective import Objective
from ..fm import FMClassifier, FMRegressor
from ..fm._positives import check_settings
from ..tree._table import read_for
from ._fold_in import Evidence, fold_in
from ._log import Log, SideTable, by_name, read_side_table, without_library
from ._model import Model, Pairs
from ._tables import as_column, cells_of, length, read_columns, take

TABLES = "user_features", "item_features"
COLUMN = accepts.integer(0) | accepts.instance("a column's name", str)
TABLE = accepts.NONE | accepts.Accepts(
    "a data frame, an array, a dict of columns or a list of dicts",
    lambda v: (
        isinstance(v, list | tuple | dict)
        or (len(getattr(v, "shape", ())) == 2 and not sp.issparse(v))
    ),
)


def _is_table(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return is_records(X) or (len(X) > 0 and isinstance(X[0], list | tuple))
    return len(getattr(X, "shape", ())) == 2


@dataclass(repr=False, eq=False)
class BaseRecommender(Supervised):
    estimator: Any = None
    _: KW_ONLY
    user: int | str = 0
    item: int | str = 1
    user_features: Any = None
    item_features: Any = None
    n_negatives: int = 32
    random_state: int | np.random.RandomState | None = None

    _accepts: ClassVar = {
        "estimator": accepts.NONE
        | accepts.instance("an FMRegressor or FMClassifier", FMRegressor, FMClassifier),
        "user": COLUMN,
        "item": COLUMN,
        "user_features": TABLE,
        "item_features": TABLE,
        "n_negatives": accepts.integer(1, 10_000),
        "random_state": accepts.RANDOM_STATE,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        if self._classifies():
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=False)
        elif isinstance(self.estimator, FMRegressor):
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.required = True
            tags.target_tags.positive_only = self.estimator.loss == "poisson"
        return tags

    def _classifies(self) -> bool:
        if self.__sklearn_is_fitted__():
            return bool(self._model.objective.n_classes)
        return isinstance(self.estimator, FMClassifier)

    def _regression_hint(self) -> str:
        return "Recommender(FMRegressor())"

    def _new_objective(self) -> Objective:
        if self.__sklearn_is_fitted__():
            return self._model.objective
        return Objective(getattr(self.estimator, "loss", "squared_error"))

    def __getstate__(self) -> dict[str, Any]:
        """A stored frame would tie the model to the release of pandas that wrote it."""
        state = super().__getstate__()
        if state["model"]:
            for name, position in zip(TABLES, self._model.id_columns, strict=True):
                table = without_library(getattr(self, name), self._id_name(position))
                state["attributes"][name] = table
        return state

    def _load_model(self, state: dict[str, Any]) -> Model:
        return Model.from_state(state, self._load_objective(state), self.n_features_in_)

    def _new_machine(self, has_targets: bool) -> Any:
        if self.estimator is not None:
            fm = clone(self.estimator)
        else:
            fm = FMRegressor() if has_targets else FMClassifier(n_factors=64, max_iter=30)
        if self.random_state is not None:
            fm.random_state = self.random_state
        fm._check_parameters()
        if not has_targets and is_regressor(fm):
            raise ValueError(
                "Recommender(FMRegressor()) requires y to be passed, but the target y is None. "
                "For positives alone, use Recommender() or Recommender(FMClassifier())."
            )
        if not has_targets:
            check_settings(fm)
        elif fm.degree != 2:
            raise ValueError("Recommender needs degree=2, whose scores are one dot product.")
        elif is_classifier(fm) and fm.solver == "mcmc":
            raise ValueError(
                'The probabilities of FMClassifier(solver="mcmc") do not follow one dot product, '
                'which Recommender needs. Use solver="adagrad" or "als".'
            )
        return fm

    def _names(self) -> list[Any]:
        names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        return names.tolist()

    def _id_name(self, position: int) -> str | None:
        return self._names()[position] if hasattr(self, "feature_names_in_") else None

    def _read(self, X: Any, *, reset: bool) -> ColumnTable:
        return read_for(self, X, reset=reset, read=read_columns)

    def _id_columns(self) -> tuple[int, int]:
        names = self._names()
        if len(names) < 2:
            raise ValueError("X has 1 feature(s), and needs a column of users and one of items.")
        if len(set(names)) < len(names):
            raise ValueError("Two columns of X have the same name. Rename one.")
        positions = []
        for role, column in (("user", self.user), ("item", self.item)):
            if column not in (names if isinstance(column, str) else range(len(names))):
                raise ValueError(f"{role}={column!r} is not a column of X, which has {names[:20]}.")
            positions.append(names.index(column) if isinstance(column, str) else int(column))
        if positions[0] == positions[1]:
            raise ValueError(
                f"user and item are both the column {names[positions[0]]!r}. Set both."
            )
        return positions[0], positions[1]

    def _evidence(self, table: ColumnTable, y: Any, weights: Any, ids: tuple[int, int]) -> Evidence:
        weights = row_weights(weights, table.shape[0])
        targets = None if y is None else self._check_data(table, y, None).targets
        return Evidence(Log.of(table.columns, self._names(), ids), targets, weights)

    def _log(self, X: Any) -> Log:
        return Log.of(self._read(X, reset=False).columns, self._names(), self._model.id_columns)

    def _encode(self, log: Log) -> Pairs:
        model = self._model
        return Pairs(
            model.users.ids.encode(log.users, "user"),
            model.items.ids.encode(log.items, "item"),
            model.context.encode(log.context, length(log.users)),
        )

    def _check_X(self, X: Any) -> Pairs:
        return self._encode(self._log(X))

    def _queries(self, users: Any) -> tuple[np.ndarray, Any]:
        """The codes and the context of a list of ids, or of a table with columns of X."""
        self._check_fitted()
        model, columns = self._model, {}
        if not _is_table(users):
            column = as_column(users, "users")
        else:
            names, table = self._names(), read_columns(users)
            user, item = (names[position] for position in model.id_columns)
            if table.names == list(range(len(names) - 1)):
                table = table._replace(names=[name for name in names if name != item])
            elif table.names == list(range(len(names))):
                table = table._replace(names=names)
            columns = by_name(table, "users")
            columns.pop(item, None)
            if user not in columns:
                raise ValueError(f"users is a table without the column {user!r}. Add it.")
            column = columns.pop(user)
        codes = model.users.ids.encode(column, "users")
        return codes, model.context.encode(columns, len(codes))

    def _known_items(self, items: Any, parameter: str) -> np.ndarray:
        self._check_fitted()
        column = as_column(items, parameter)
        codes = self._model.items.ids.encode(column, parameter)
        if (codes < 0).any():
            values = cells_of(take(column, codes.argmin(keepdims=True)), parameter).values
            raise ValueError(
                f"{parameter} holds the unknown item {key_of((values or [None])[0])}. Add it "
                "with fold_in_items, or keep to item_ids_."
            )
        return codes

    def _candidates(self, k: int, min_support: float, candidates: Any) -> np.ndarray:
        accepts.integer(1).check("k", k)
        accepts.NON_NEGATIVE.check("min_support", min_support)
        items = self._model.items
        if candidates is None:
            return np.flatnonzero(items.support[: len(items.ids)] >= min_support)
        codes = np.unique(self._known_items(candidates, "candidates"))
        return codes[items.support[codes] >= min_support]

    def _fold_in(self, role: str, X: Any, y: Any, weights: Any, features: Any) -> None:
        self._check_fitted()
        TABLE.check("features", features)
        model = self._model
        if X is None and (features is None or y is not None or weights is not None):
            raise ValueError("A fold-in needs rows in X, or a table in features and nothing else.")
        if X is not None and (y is not None) != model.has_targets:
            needs = "with y, so it needs" if model.has_targets else "on positives alone, so drop"
            raise ValueError(f"This model was fitted {needs} y.")
        evidence = Evidence(Log(np.empty(0), np.empty(0), {}), None, np.empty(0))
        if X is not None:
            evidence = self._evidence(self._read(X, reset=False), y, weights, model.id_columns)
        name = self._id_name(model.id_columns[role == "item"])
        fold_in(model, role, evidence, read_side_table(features, name, "features"))

    def _side_tables(self, id_columns: tuple[int, int]) -> list[SideTable]:
        return [
            read_side_table(getattr(self, parameter), self._id_name(position), parameter)
            for parameter, position in zip(TABLES, id_columns, strict=True)
        ]
