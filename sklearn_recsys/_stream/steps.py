"""What each step of a Pipeline does with a batch, and on which thread."""

from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._base.pipelines import steps_of
from .._base.sparse_output import SparseTransformer
from ..preprocessing import FieldHasher
from .batches import Batch, naming_batch


def is_fitted(step: Any) -> bool:
    try:
        check_is_fitted(step)
    except NotFittedError:
        return False
    return True


def _learns(step: Any) -> bool:
    return hasattr(step, "partial_fit") and not isinstance(step, FrozenEstimator)


class Steps:
    """Only the steps before the first that learns run ahead, so the rest are never out of step."""

    def __init__(self, model: Any, classes: Any) -> None:
        *transformers, self.final = steps_of(model)
        if not _learns(self.final):
            raise TypeError(
                f"{type(self.final).__name__} has no partial_fit, so it cannot learn from a "
                "stream. Use a linear model or an FM with an online solver, or call fit."
            )
        for step in transformers:
            if not (_learns(step) or isinstance(step, FieldHasher) or is_fitted(step)):
                raise TypeError(
                    f"The step {type(step).__name__} is not fitted, and has no partial_fit. Fit "
                    "it on a sample first."
                )
        n_fixed = [*map(_learns, transformers), True].index(True)
        self.fixed, self.learning = transformers[:n_fixed], transformers[n_fixed:]
        self.arguments = {} if classes is None else {"classes": classes}

    def prepare(self, batch: Batch) -> Batch:
        X = batch.X
        with naming_batch(batch.number):
            for step in self.fixed:
                X = _transform(step, X)
        is_ours = self.fixed and isinstance(self.fixed[-1], SparseTransformer)
        return batch._replace(X=X if is_ours or not hasattr(X, "copy") else X.copy())

    def learn(self, batch: Batch) -> None:
        X = batch.X
        with naming_batch(batch.number):
            for step in self.learning:
                X = _transform(step.partial_fit(X, batch.y) if _learns(step) else step, X)
            self.final.partial_fit(X, batch.y, **self.arguments, **batch.metadata)


def _transform(step: Any, X: Any) -> Any:
    if isinstance(step, FieldHasher) and not step.__sklearn_is_fitted__():
        step.fit(X)  # the first batch decides its quantile bins
    return step.transform(X)
