"""What each column adds to a row's score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.turns import inspects
from .._core import parameters as accepts
from ..tree._estimator import TreeEstimator
from ._names import column_name, listed, output_of
from ._pipelines import final_model, input_names, model_input
from ._raw_columns import raw_contributions
from ._term_contributions import term_contributions
from ._tree_contributions import tree_contributions


@dataclass(frozen=True, eq=False, kw_only=True)
class Explanation:
    """What `explain` returns. A row's score is its baseline plus its contributions.

    Attributes
    ----------
    contributions : ndarray or CSR array of shape (n_samples, n_features)
        Sparse if X is. With more than two classes, ``contributions[k]`` is that of ``classes[k]``.
    baseline : ndarray of shape (n_samples,) or (n_classes, n_samples)
        The part of the score that is due to no column.
    feature_names : list of str or None
        The names of the columns, if they have any.
    classes : ndarray of shape (n_classes,) or None
        The classes, if there are more than two.

    Examples
    --------
    >>> from sklearn_recsys import CARTRegressor
    >>> from sklearn_recsys.inspection import explain
    >>> explanation = explain(CARTRegressor().fit([[0, 7], [1, 7]], [10, 20]), [[1, 7]])
    >>> explanation.baseline, explanation.contributions.round(6)
    (array([15.]), array([[5., 0.]]))
    """

    contributions: Any
    baseline: np.ndarray
    feature_names: list[str] | None
    classes: np.ndarray | None

    def top(self, row: int = 0, k: int = 10, *, label: Any = None) -> list[tuple[str, float]]:
        """Return the largest contributions to one row, whatever their sign.

        Parameters
        ----------
        row : int, default=0
            The row's position in X.
        k : int, default=10
            The most columns to list. Those that contribute nothing are left out.
        label : class label, default=None
            With more than two classes, the one whose score to take. By default, the predicted.

        Returns
        -------
        list of (str, float)
            Names and contributions, the largest first.
        """
        n_rows = self.baseline.shape[-1]
        accepts.integer(-n_rows, n_rows - 1).check("row", row)
        accepts.integer(1).check("k", k)
        outputs = [self.contributions] if self.classes is None else self.contributions
        rows = [sp.csr_array(output[[row]]) for output in outputs]
        if label is None:
            output = int(np.argmax(self.baseline[..., row] + np.array([r.sum() for r in rows])))
        else:
            output = output_of(label, self.classes)
        columns, values = rows[output].indices, rows[output].data
        largest = np.argsort(-abs(values), kind="stable")[: min(k, np.count_nonzero(values))]
        return [(column_name(self.feature_names, columns[i]), float(values[i])) for i in largest]


@inspects
def explain(estimator: Any, X: Any, *, feature_names: Sequence[str] | None = None) -> Explanation:
    """Split each row's raw score into a baseline and a contribution from each column.

    The contributions are Shapley values: for trees against the training rows (TreeSHAP), and for
    linear models and FMs against a row of zeros. The raw score is `decision_function` or, without
    one, `predict_proba` or `predict`. Under the Poisson loss it is the logarithm of `predict`.

    Parameters
    ----------
    estimator : fitted model or Pipeline
        A linear model, FM, tree or booster. The contributions are by raw column for a linear model
        or an FM after a `FieldHasher`, alone or in a union with a `LeafEncoder`, and for a linear
        model after a `LeafEncoder`. In any other Pipeline, they are by the columns that reach the
        model.
    X : data frame, array-like, sparse matrix or list of dicts
        The rows, as `predict` takes them.
    feature_names : list of str, default=None
        A name for each column, in place of those that are known.

    Returns
    -------
    Explanation
        With two classes, of the score of ``classes_[1]``.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_recsys import FieldHasher, FTRLClassifier
    >>> from sklearn_recsys.inspection import explain
    >>> log = [{"ad": ad, "site": site} for ad in "ab" for site in "xy"] * 20
    >>> clicked = [row["ad"] == "a" for row in log]
    >>> model = make_pipeline(FieldHasher(), FTRLClassifier(random_state=0)).fit(log, clicked)
    >>> [name for name, contribution in explain(model, log[:1]).top()]
    ['ad', 'site']
    """
    model = final_model(estimator)
    given = model_input(estimator, X)
    if given.parts:
        names, outputs = raw_contributions(model, given)
    else:
        find = tree_contributions if isinstance(model, TreeEstimator) else term_contributions
        names, outputs = input_names(estimator), find(model, given.X)
    baselines, parts = zip(*outputs, strict=True)
    if feature_names is not None:
        names = [str(name) for name in listed(feature_names, parts[0].shape[1], "feature_names")]
    if len(parts) == 1:
        return Explanation(
            contributions=parts[0], baseline=baselines[0], feature_names=names, classes=None
        )
    return Explanation(
        contributions=list(parts) if sp.issparse(parts[0]) else np.stack(parts),
        baseline=np.stack(baselines),
        feature_names=names,
        classes=model.classes_.copy(),
    )
