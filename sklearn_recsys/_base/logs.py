"""The methods of the estimators that can be told what the rows of a log are."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import accuracy_score, r2_score

from .._data.dataset import Dataset
from .callbacks import Reporter
from .supervised import Trainable, shifted

# With metadata routing, these arrive without a call to `set_fit_request`. A model that missed
# them would be silently wrong.
DESCRIBE_ROWS = {"groups": True, "time": True, "offset": True}
OFFSET = {"offset": True}


class LearnsFromLogs(Trainable):
    __metadata_request__fit: ClassVar = DESCRIBE_ROWS
    __metadata_request__predict: ClassVar = OFFSET
    __metadata_request__score: ClassVar = OFFSET

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        offset_val: ArrayLike | None = None,
    ) -> Self:
        """Learn from all rows.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or list of dicts
            Boosters take numbers, strings, categories, bools and missing values; an
            absent entry of a sparse matrix is 0. Linear models and FMs take finite numbers, so
            put a `FieldHasher` in front for raw columns.
        $y
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 3 counts as three copies of the row, which stay together among the
            validation rows and in the folds of a target encoding. Where ``shuffle=False``, it
            scales the row's gradient instead.
        $groups_and_time
        $offset
        X_val, y_val, sample_weight_val, offset_val : array-like, default=None
            Rows that choose the number of epochs or rounds, in place of a split of X.

        $returns_self
        """
        training = Dataset(X, y, sample_weight, groups=groups, time=time, offset=offset)
        validation = Dataset(X_val, y_val, sample_weight_val, offset=offset_val)
        return self._fit(self._source(training, validation), Reporter(self, X, y, sample_weight))

    def predict(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Return a classifier's most probable class, or a regressor's numeric target.

        $takes_rows
        $offset

        Returns
        -------
        ndarray of shape (n_samples,)
            A prediction for each row.
        """
        return self._predictions(shifted(self._scores(X), offset))

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor.

        $takes_rows
        $y
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        $offset

        Returns
        -------
        float
            The higher, the better.
        """
        metric = accuracy_score if self._classifies() else r2_score
        return metric(y, self.predict(X, offset=offset), sample_weight=sample_weight)
