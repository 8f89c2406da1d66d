"""The methods for a stream that runs for months: monitor it, prune it, and serve from it."""

from copy import deepcopy
from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.logs import LearnsFromLogs
from .._base.turns import updates
from .._core import parameters as accepts
from .._core.blocks import blocks
from .model import OnlineModel

AGE = accepts.real("a number of rows, 1 or more", lambda v: v >= 1)


class LongRunning(LearnsFromLogs):
    _accepts: ClassVar = {"half_life": accepts.NONE | AGE}

    @property
    def recent_loss_(self) -> float:
        """The mean loss of recent rows, each scored just before it was learned."""
        loss, weight = self._fitted_model.progress[2:4]
        return float(loss / weight) if weight else np.nan

    @property
    def recent_calibration_(self) -> float | np.ndarray:
        """The predictions for recent rows, over their targets. 1 is calibrated."""
        predicted, observed = self._fitted_model.progress[4:].reshape(-1, 2).T
        with np.errstate(all="ignore"):
            ratios = predicted / observed
        return ratios if len(ratios) > 1 else float(ratios[0])

    def _learning_model(self, task: str) -> OnlineModel:
        model = self._fitted_model
        if not isinstance(model, OnlineModel):
            raise ValueError(f'{task} needs an online solver. Use solver="adagrad" or "ftrl".')
        if model.is_compact:
            raise ValueError(
                f"{task} needs the optimizer's state, which a compact copy lacks. Use the model "
                "that the copy was made from."
            )
        return model

    @updates
    def prune(self, max_age: float) -> Self:
        """Drop the features that recent rows lack. One that returns starts anew.

        It needs a `half_life`, under which a model notes when it last saw each feature.

        Parameters
        ----------
        max_age : float
            A feature stays if it was in any of this many latest rows.

        $returns_self
        """
        AGE.check("max_age", max_age)
        model = self._learning_model("prune")
        if not model.ages:
            raise ValueError(
                "prune needs the features' ages, which only a model with a half_life keeps. "
                "Train with one; half_life=np.inf keeps the ages, and forgets nothing."
            )
        self._model = self._load_model(model.pruned_state(max_age))
        return self

    def compact(self) -> Self:
        """Return a copy for serving, without the optimizer's state.

        Returns
        -------
        estimator
            Of the same class. It predicts the same bits, but cannot go on learning.
        """
        model = self._fitted_model
        if isinstance(model, OnlineModel) and model.is_compact:
            return deepcopy(self)
        state = self._learning_model("compact").compact_state()
        copy = object.__new__(type(self))
        copy.__dict__.update(vars(self))
        del copy._model
        copy = deepcopy(copy)
        copy._model = copy._load_model(state)
        return copy

    def uncertainty(self, X: ArrayLike) -> np.ndarray:
        """Return the uncertainty score of McMahan et al. (2013), for exploration.

        It sums, over a row's features and the intercept, the size of the value times the weight's
        AdaGrad step. That is how far one more such row could move the linear part of its score.

        $takes_rows

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            In the units of the raw score. More than two classes have a column each.
        """
        model = self._learning_model("uncertainty")
        for name in ("schedule", "solver"):
            if (value := model.settings.get(name, "adagrad")) not in ("adagrad", "ftrl"):
                raise ValueError(
                    f"uncertainty needs a step for each feature, which {name}={value!r} lacks. "
                    f'Use {name}="adagrad".'
                )
        X = self._check_X(X)
        result = np.empty((X.shape[0], model.objective.n_outputs))
        for block in blocks(len(result), 32 * result.shape[1] * (1 + X.size / len(result))):
            part = sp.csr_array(X[block])
            steps = model.step_sizes(np.append(part.indices[: part.nnz], model.n_features))
            sizes = np.abs(part.data[: part.nnz]), np.arange(part.nnz), part.indptr
            result[block] = sp.csr_array(sizes, (part.shape[0], len(steps))) @ steps
            result[block] += steps[-1] * model.settings["fit_intercept"]
        return result if result.shape[1] > 1 else result[:, 0]
