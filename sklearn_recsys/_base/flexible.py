"""Estimators whose task follows a parameter, such as `loss`.

The task is never guessed from y, because a grid search chooses its folds before any fit.
"""

from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from .._core.warn import warn
from .._data.dataset import Dataset
from .supervised import PredictsClasses, Supervised
from .turns import reads

MANY_CLASSES = 100


def if_classifier(method: Any) -> Any:
    """`available_if` hides a method from `guard_methods`, so it gets its guard here."""
    return available_if(lambda estimator: estimator._classifies())(reads(method))


class FlexibleTask(Supervised):
    """A subclass supplies `_asks_for_classes`, and names in `_task_parameter` what that reads."""

    _task_parameter: ClassVar[str]

    decision_function = if_classifier(PredictsClasses.decision_function)
    predict_proba = if_classifier(PredictsClasses.predict_proba)
    predict_log_proba = if_classifier(PredictsClasses.predict_log_proba)

    def _classifies(self) -> bool:
        """A mixin fixes the task. Without one, it follows the parameter."""
        if isinstance(self, ClassifierMixin):
            return True
        return not isinstance(self, RegressorMixin) and self._asks_for_classes()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self._classifies():
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _regression_hint(self) -> str:
        name = type(self).__name__.removesuffix("Classifier")
        return f'{name}({self._task_parameter}="squared_error")'

    def _check_data(self, given: Dataset) -> Dataset:
        if not self._classifies() and getattr(self, "class_weight", None) is not None:
            raise ValueError("class_weight is for classification. Use sample_weight instead.")
        finds_classes = self._classifies() and not hasattr(self, "classes_")
        data = super()._check_data(given)
        if finds_classes and len(self.classes_) > min(MANY_CLASSES, max(20, len(data.y) / 2)):
            warn(
                f"y has {len(self.classes_):,} classes. If they are amounts, use "
                f"{self._regression_hint()}."
            )
        return data

    def _check_fitted(self) -> None:
        super()._check_fitted()
        if self._classifies() != hasattr(self, "classes_"):
            raise ValueError(f"{self._task_parameter} changed the task since fit. Fit again.")

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor.

        $takes_rows
        y : array-like of shape (n_samples,)
            The true targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            The higher, the better.
        """
        metric = accuracy_score if self._classifies() else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)
