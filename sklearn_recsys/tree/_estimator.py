"""What the estimators that are made of trees share: reading raw tables."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from .._base import docs
from .._base.supervised import Trainable
from .._core import parameters as accepts
from .._core.limits import check_height
from .._data.dataset import Dataset
from .._data.split import validation_rows
from .._data.table import as_records, read_for
from ._schema import Schema, read_for_trees

MAX_BINS = 65_535
MONOTONIC_CST = accepts.NONE | accepts.instance("a dict", Mapping) | accepts.SEQUENCE
PARAGRAPHS = docs.PARAGRAPHS | {
    "categorical_features": """
categorical_features : list of names or positions, or boolean mask, default=None
    Numeric columns to treat as categories. String and category columns always are.
""",
    "max_features": """
max_features : int, float, "sqrt", "log2" or None, default=None
    The number, or the share, of the columns that each split draws to choose from. None takes all.
""",
    "monotonic_cst": """
monotonic_cst : dict or list, default=None
    By column: 1 if the prediction may only rise with it, -1 if it may only fall, else 0.
""",
    "n_jobs": """
n_jobs : int, default=None
    The number of threads, which never changes the model. None uses the cores that OpenMP,
    threadpoolctl and joblib allow.
""",
}


class TreeEstimator(Trainable):
    """Its model has a `schema`."""

    _accepts: ClassVar = {
        "categorical_features": accepts.NONE | accepts.SEQUENCE,
        "max_bins": accepts.NONE | accepts.integer(2, MAX_BINS),
        "n_jobs": accepts.N_JOBS,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def _read(self, X: Any, *, reset: bool) -> Any:
        table = read_for(self, X, read_for_trees, reset=reset)
        if reset:
            check_height(table.shape[0])
        return table

    def _check_X(self, X: Any) -> Any:
        return self._encode(X)

    def _encode(self, X: Any) -> Any:
        schema, names = self._model.schema, getattr(self, "feature_names_in_", None)
        records = names is not None and as_records(X, names := names.tolist())
        if records and (matrix := schema.encode_records(records, names)) is not None:
            return matrix
        return schema.encode(self._read(X, reset=False), self.n_jobs)

    def _validation_rows(self, data: Dataset, fraction: float, seed: int) -> np.ndarray | None:
        return validation_rows(data, fraction, seed, self._classifies())

    def _new_schema(self, table: Any) -> Schema:
        declared = [] if self.categorical_features is None else list(self.categorical_features)
        if declared and all(isinstance(item, bool | np.bool_) for item in declared):
            if len(declared) != self.n_features_in_:
                raise ValueError("As a mask, categorical_features needs an entry for each column.")
            declared = np.flatnonzero(declared).tolist()
        return Schema.empty_for(table, self._positions(declared, "categorical_features"))

    def _positions(self, columns: list[Any], parameter: str) -> list[int]:
        """Columns are given by name or by position."""
        names = list(getattr(self, "feature_names_in_", ()))
        by_name, counts = {name: j for j, name in enumerate(names)}, Counter(names)
        positions = [by_name.get(column, column) for column in columns]
        for column, position in zip(columns, positions, strict=True):
            if not accepts.integer(0, self.n_features_in_ - 1).test(position):
                raise ValueError(f"{parameter} names the column {column!r}, which X lacks.")
            if counts[column] > 1:
                raise ValueError(f"X has several columns named {column!r}. Give each its own name.")
        return [int(position) for position in positions]

    def _directions_in(self, schema: Schema, n_outputs: int) -> dict[int, int]:
        """`monotonic_cst`, by the position of each constrained column."""
        given = {} if self.monotonic_cst is None else self.monotonic_cst
        if hasattr(given, "items"):  # a pandas Series too
            given = dict(given.items())
        else:
            if len(given) != self.n_features_in_:
                raise ValueError("As a list, monotonic_cst needs an entry for each column.")
            given = dict(enumerate(given))
        if any(direction not in (-1, 0, 1) for direction in given.values()):
            raise ValueError("monotonic_cst may hold only 1 (rising), -1 (falling) and 0 (free).")
        pairs = zip(self._positions(list(given), "monotonic_cst"), given.values(), strict=True)
        directions = {column: int(direction) for column, direction in pairs if direction}
        if directions and n_outputs > 1:
            raise ValueError("monotonic_cst needs regression on one target, or two classes.")
        if directions.keys() & schema.categories.keys():
            raise ValueError("monotonic_cst names a categorical column, which has no order.")
        return directions

    @property
    def is_categorical_(self) -> np.ndarray:
        """Which columns were taken as categories."""
        self._check_fitted()
        mask = np.zeros(self.n_features_in_, bool)
        mask[list(self._model.schema.categories)] = True
        return mask
