"""Plots of a model's training, and of the columns that it relies on."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import parameters as accepts
from ..tree._estimator import TreeEstimator
from ._explanation import explain
from ._names import column_name, listed, shown
from ._pipelines import final_model, input_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BARS = 500
NAME_WIDTH = 40  # characters
MOST_MARKERS = 30
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def check_axes(ax: Any) -> None:
    from matplotlib.axes import Axes

    (accepts.NONE | accepts.instance("a matplotlib Axes", Axes)).check("ax", ax)


def _new_axes(height: float) -> "Axes":
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(7, height), layout="constrained").add_subplot()


def plot_loss_history(estimator: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the training loss, and any validation loss, after each round or epoch of `fit`.

    Needs matplotlib: ``pip install "sklearn-recsys[plot]"``.

    Parameters
    ----------
    estimator : fitted booster, linear model or FM, or a Pipeline that ends in one
        The curves are its `train_loss_` and `validation_loss_`.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
        What was drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn_recsys import GBDT
    >>> from sklearn_recsys.inspection import plot_loss_history
    >>> model = GBDT(n_estimators=5).fit([[1], [2]], ["no", "yes"])
    >>> plot_loss_history(model, ax=Figure().subplots()).get_xlabel()
    'round'
    """
    from matplotlib.ticker import MaxNLocator

    check_axes(ax)
    model = final_model(estimator, for_history=True)
    if not hasattr(model, "train_loss_"):
        raise ValueError(
            f"This {type(model).__name__} has no loss history. Only `fit` of a booster, a linear "
            "model or an FM records one. After partial_fit, read progressive_loss_."
        )
    ax = ax or _new_axes(4)
    for name, losses in ("training", model.train_loss_), ("held out", model.validation_loss_):
        if len(losses):
            marker = "o" if len(losses) <= MOST_MARKERS else ""
            ax.plot(np.arange(1, len(losses) + 1), losses, marker=marker, markersize=4, label=name)
    if len(model.validation_loss_):
        ax.axvline(model.n_iter_, color="0.5", linestyle=":", label=f"kept: {model.n_iter_:,}")
    loss = model._model.objective.kind
    ax.set_ylabel(loss.label or loss.name.replace("_", " "))
    ax.set_xlabel("round" if isinstance(model, TreeEstimator) else "pass")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.legend()
    return ax


def _importances(estimator: Any, X: Any) -> tuple[np.ndarray, list[str] | None]:
    if X is not None:
        explanation = explain(estimator, X)
        contributions = explanation.contributions
        outputs = [contributions] if explanation.classes is None else contributions
        sizes = [abs(output).mean(axis=0) for output in outputs]
        return np.sum(sizes, axis=0), explanation.feature_names
    model = final_model(estimator)
    if not isinstance(model, TreeEstimator):
        raise ValueError(f"The importances of {type(model).__name__} are taken on rows. Pass X.")
    return model.feature_importances_, input_names(estimator)


def plot_importances(
    estimator: Any,
    X: Any = None,
    *,
    k: int = 20,
    feature_names: Sequence[str] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a bar for each of the most important columns.

    Needs matplotlib: ``pip install "sklearn-recsys[plot]"``.

    Parameters
    ----------
    estimator : fitted model or Pipeline
        As for `explain`.
    X : data frame, array-like, sparse matrix or list of dicts, default=None
        If given, a column's importance is the mean size of its contributions to these rows, added
        over the classes. Otherwise it is `feature_importances_`, which trees and boosters have.
    k : int, default=20
        The most bars to draw, up to 500.
    feature_names : list of str, default=None
        A name for each column. By default those known, or "x0", "x1" and so on.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure that fits the bars.

    Returns
    -------
    matplotlib Axes
        What was drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn_recsys import CARTTree
    >>> from sklearn_recsys.inspection import plot_importances
    >>> model = CARTTree().fit([{"city": "a", "age": 20}, {"city": "a", "age": 50}], [0, 1])
    >>> ax = plot_importances(model, ax=Figure().subplots())
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['age', 'city']
    """
    check_axes(ax)
    accepts.integer(1, MAX_BARS).check("k", k)
    importances, names = _importances(estimator, X)
    if feature_names is not None:
        names = listed(feature_names, len(importances), "feature_names")
    largest = np.argsort(-importances, kind="stable")[:k]
    labels = [
        textwrap.fill(shown(column_name(names, j)), NAME_WIDTH, max_lines=2, placeholder="...")
        for j in largest
    ]
    n_lines = 1 + any("\n" in label for label in labels)
    ax = ax or _new_axes(1 + len(labels) * (0.1 + 0.16 * n_lines))
    ax.barh(range(len(labels)), importances[largest])
    ax.set_yticks(range(len(labels)), labels, **AS_TEXT)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.set_xlim(left=0)
    ax.set_xlabel("share of the gain" if X is None else "mean absolute contribution")
    return ax
