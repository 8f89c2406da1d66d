"""The field-aware factorization machine."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._core import parameters as accepts
from .._core.rows import Rows
from .._core.stored import require
from .._data.duplicates import WeightedRows
from .._data.fields import attached_fields
from .._loss.objective import Objective
from .._online.estimator import OnlineClassifier
from ._base import Factorization
from ._fields import MAX_FIELDS, Fields, from_runs, is_numbered_as, numbered, warn_if_lost
from ._online_model import OnlineFM


@dataclass(kw_only=True, repr=False, eq=False)
class FFMClassifier(OnlineClassifier, Factorization):
    """A field-aware factorization machine.

    A feature has a vector of factors for each field, and meets another feature with the vector for
    that one's field. So a user can relate to ads in one way and to sites in another.

    Parameters
    ----------
    n_factors : int, default=8
        The length of each vector.
    fields : array-like of shape (n_features,) or "auto", default="auto"
        A label for each column's field; at most 255 distinct ones. "auto" takes the raw columns
        of a `FieldHasher`. For other input, `fit` takes each run of columns that never share a
        row, which is what `OneHotEncoder` makes, and `partial_fit` takes each column.
    solver : {"adagrad", "ftrl", "sgd"}, default="adagrad"
        "ftrl" learns the linear weights by FTRL, and the factors by AdaGrad.
    n_jobs : int, default=None
        The number of threads, which never changes the model. One learns, while others prepare
        its next rows.
    $steps
    $training
    $class_weight

    Attributes
    ----------
    $classes
    $class_coefficients
    factors_ : ndarray of shape (n_features, n_fields, n_factors)
        With more than two classes, it has a leading axis for them. Each reading computes it anew.
    fields_ : ndarray of shape (n_features,) or None
        The number of each column's field, unless a `FieldHasher` supplies them.
    field_names_ : list of str or None
        The fields that a `FieldHasher` supplied, in the order of `factors_`.
    $history
    $columns

    References
    ----------
    Juan et al. (2016), "Field-aware factorization machines for CTR prediction".

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_recsys import FFMClassifier, FieldHasher
    >>> log = [{"ad": ad, "site": site} for ad in "ab" for site in "ab"] * 100
    >>> clicked = [row["ad"] == row["site"] for row in log]
    >>> model = make_pipeline(FieldHasher(), FFMClassifier(random_state=0)).fit(log, clicked)
    >>> model.score(log, clicked), model[-1].field_names_
    (1.0, ['ad', 'site'])
    """

    fields: Any = "auto"

    _accepts: ClassVar = {"fields": accepts.one_of("auto") | accepts.SEQUENCE}

    def _adapt(self, rows: Rows, data: WeightedRows | None) -> None:
        super()._adapt(rows, data)
        by_column, names = None, None
        if not isinstance(self.fields, str):
            by_column = numbered(self.fields, rows.n_features, "fields")
        elif hashed := attached_fields(rows.matrix):
            names = sorted(set(hashed[0]))
        elif data:
            by_column = from_runs(rows, data.rows)
            warn_if_lost(rows, by_column)
        elif rows.n_features <= MAX_FIELDS:  # runs found in one batch would depend on its size
            by_column = np.arange(rows.n_features, dtype=np.int32)
        if not 0 < Fields(by_column, names).n_fields <= MAX_FIELDS:
            raise ValueError(
                f"FFMClassifier needs 1 to {MAX_FIELDS} fields. Pass `fields`, a label for each "
                "column, or the output of FieldHasher as it comes: a stack of such has lost them."
            )
        self.fields_, self.field_names_ = by_column, names

    def _changed(self) -> list[str]:
        """Labels are compared once, so that a call need not cost as much as X is wide."""
        if not isinstance(self.fields, str) and self.fields is not self._model.accepted_labels:
            if not is_numbered_as(self.fields, self.fields_):
                return [*super()._changed(), "fields"]
            self._model.accepted_labels = self.fields
        return super()._changed()

    def _new_model(
        self, objective: Objective, settings: dict[str, Any], seed: int, data: WeightedRows | None
    ) -> OnlineFM:
        fields = Fields(self.fields_, self.field_names_)
        require(
            fields.by_column is None
            or (fields.by_column.shape == (self.n_features_in_,) and fields.by_column.min() >= 0),
            "fields_ does not match the columns",
        )
        return self._online_model(objective, settings, seed, data, fields)
