from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import sklearn_recsys as sr
from sklearn_recsys.inspection import plot_importances, plot_loss_history

from support import BOOSTERS, NUMERIC, problem, seeded


@pytest.mark.parametrize("model", [*NUMERIC, *BOOSTERS], ids=lambda model: type(model).__name__)
def test_loss_history_draws_both_curves(model):
    model = seeded(model).set_params(early_stopping=True).fit(*problem(model))
    ax = plot_loss_history(make_pipeline(model), ax=Figure().subplots())
    training, held_out, kept = ax.lines
    assert_array_equal(training.get_ydata(), model.train_loss_)
    assert_array_equal(held_out.get_ydata(), model.validation_loss_)
    assert (training.get_xdata()[0], kept.get_xdata()[0]) == (1, model.n_iter_)


def test_bars_are_the_largest_importances():
    model = sr.GBDTRegressor(n_estimators=5)
    X, y = problem(model)
    ax = plot_importances(model.fit(X, y), k=3, ax=Figure().subplots())
    assert_allclose(ax.containers[0].datavalues, np.sort(model.feature_importances_)[:-4:-1])
    assert ax.get_yticklabels()[0].get_text() == "x1"
    model = sr.FTRLClassifier().fit(X, np.digitize(y, [-1, 1]))
    expected = np.sort(abs(model.coef_).sum(axis=0) * abs(X).mean(axis=0))[::-1]
    for rows in X, sp.csr_matrix(X):
        ax = plot_importances(model, rows, ax=Figure().subplots())
        assert_allclose(ax.containers[0].datavalues, expected)


def test_names_stay_text_and_inside_the_figure(tmp_path):
    names = ["$x^$", "<b>a</b> & $1$", "a\\nb\\", "_hidden", "long " * 40]
    plt.switch_backend("agg")
    ax = plot_importances(sr.CARTTree().fit(pd.DataFrame(np.eye(5), columns=names), range(5)))
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(tmp_path / "bars.svg")
    assert all(label.get_window_extent().x0 >= 0 for label in ax.get_yticklabels())
    plt.close(ax.figure)
    texts = ElementTree.parse(tmp_path / "bars.svg").findall(".//{*}text")
    assert set(names[:-1]) <= {item.text for item in texts}


def test_refusals_name_the_cure():
    model = sr.FTRLRegressor().partial_fit([[1]], [1])
    with pytest.raises(ValueError, match="progressive_loss_"):
        plot_loss_history(model)
    with pytest.raises(ValueError, match="Pass X"):
        plot_importances(model)
    with pytest.raises(ValueError, match="ax must be"):
        plot_importances(model, [[1]], ax=Figure())
