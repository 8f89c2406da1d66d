"""scikit-learn's callbacks see a fit, and leave no trace in it."""

import pickle
import warnings

import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import sklearn_recsys as sr

from support import BOOSTERS, NUMERIC, SKLEARN, each, feed, output, problem, snapshot

callback = pytest.importorskip("sklearn.callback", reason="needs scikit-learn 1.9")

PROPAGATED = callback.AutoPropagatedCallbackMixin if SKLEARN >= (1, 10) else object
REPORTING = [*NUMERIC, *BOOSTERS]


class Recorder(callback.FitCallback):
    """`on_step` is given the number of steps that have ended."""

    def __init__(self, on_step=lambda n_steps: False):
        self.on_step, self.events, self.models = on_step, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"<{context.task_name}>")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"</{context.task_name}>")
        if context.max_subtasks:
            return False
        self.models.append(fitted_estimator)
        return self.on_step(len(self.models))


def limited(model, n_steps):
    name = "max_iter" if "max_iter" in model.get_params() else "n_estimators"
    return clone(model).set_params(**{name: n_steps}, tol=0, early_stopping=False)


@each(REPORTING)
def test_callbacks_see_each_step_and_change_nothing(model):
    X, y = problem(model)
    recorder, model = Recorder(), limited(model, 5)
    expected = snapshot(clone(model).fit(X, y))
    assert_equal(snapshot(model.set_callbacks(recorder).fit(X, y)), expected)
    assert len(recorder.models) == 5
    early = limited(model, 2).set_callbacks().fit(X, y)
    assert_array_equal(output(recorder.models[1], X), output(early, X))
    assert_array_equal(output(recorder.models[-1], X), output(model, X))


@each(REPORTING)
def test_a_callback_can_stop_a_fit(model):
    X, y = problem(model)
    stopped = limited(model, 9).set_callbacks(Recorder(lambda n_steps: n_steps == 3)).fit(X, y)
    assert stopped.n_iter_ == 3
    assert_array_equal(output(stopped, X), output(limited(model, 3).fit(X, y), X))


@each(REPORTING)
def test_a_failing_callback_undoes_the_fit(model):
    X, y = problem(model)
    recorder = Recorder(lambda n_steps: 1 / 0)
    model = limited(model, 2).fit(X, y).set_callbacks(recorder)
    before = vars(model).copy()
    with pytest.raises(ZeroDivisionError):
        model.fit(X[:50, :3], y[:50])
    assert recorder.events[-1] == "teardown"
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is before[name] for name in before)


def test_every_task_of_a_search_and_a_training_ends():
    recorder = Recorder()
    model = sr.FTRLClassifier(tol=0.02, random_state=0).set_callbacks(recorder)
    X, y = problem(model, 400)
    feed(model, X, y)
    assert recorder.events == []
    model.fit(X, y)
    assert len(model.validation_loss_) < model.max_iter
    search, train = ("<pass></pass>" * n for n in (len(model.validation_loss_), model.n_iter_))
    expected = f"setup<fit><search>{search}</search><train>{train}</train></fit>teardown"
    assert "".join(recorder.events) == expected


def test_scores_come_back_from_the_workers_of_a_search():
    name, table = ("scoring_train", "train_scores") if SKLEARN >= (1, 10) else ("scoring", "data")
    monitor = callback.ScoringMonitor(**{name: "accuracy"})
    model = limited(sr.FTRLClassifier(), 3).set_callbacks(monitor)
    X, y = problem(model)
    y = y.astype(str)
    search = GridSearchCV(model, {"l1": [0.1]}, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    rows = getattr(monitor.get_logs(), table)
    scores = [row["accuracy"] for row in rows if row["task_name"] == "pass"]
    assert len(scores) == 9  # two folds and the refit
    assert search.score(X, y) in scores


def test_a_progress_bar_reaches_through_a_search_and_a_pipeline(capsys):
    pytest.importorskip("rich")
    log, clicked = sr.datasets.make_clicks(300, as_frame=True, random_state=0)
    pipeline = make_pipeline(sr.FieldHasher(n_features=64), sr.FMClassifier(max_iter=3))
    search = GridSearchCV(pipeline, {"fmclassifier__n_factors": [2]}, cv=2, error_score="raise")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*callbacks")
        search.set_callbacks(callback.ProgressBar(max_propagation_depth=None)).fit(log, clicked)
    assert "FMClassifier - train" in capsys.readouterr().out
    assert b"callback" not in pickle.dumps(list(search.best_estimator_))


@pytest.mark.parametrize(
    ("model", "has_targets", "step"),
    [
        (sr.Recommender(sr.FMClassifier(max_iter=3)), False, "<pass>"),
        (sr.Recommender(sr.FMRegressor(max_iter=3)), True, "<pass>"),
        (sr.LeafEncoder(sr.GBDT(n_estimators=3)), True, "<round>"),
    ],
    ids=repr,
)
def test_progress_reaches_through_an_estimator_that_holds_others(model, has_targets, step):
    class Bar(Recorder, PROPAGATED):
        max_propagation_depth = None

        def on_fit_task_end(self, estimator, context):
            return False

    log, y = sr.datasets.make_clicks(200, as_frame=True, random_state=0)
    bar = Bar()
    clone(model).set_callbacks(bar).fit(log, y if has_targets else None)
    assert bar.events.count(step) >= 3
    assert bar.events.count("setup") == bar.events.count("teardown") == 1
