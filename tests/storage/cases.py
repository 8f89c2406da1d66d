"""The models that are saved for later releases to open. A new estimator joins with a line."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

import sklearn_recsys as sr

from support import problem, seeded

METHODS = ("predict", "predict_proba", "decision_function", "transform", "apply")


class Rows(NamedTuple):
    """X is an array, or a frame as a dict of lists, so that it is saved without pandas."""

    X: np.ndarray | dict
    y: np.ndarray

    @property
    def table(self):
        return pd.DataFrame(self.X) if isinstance(self.X, dict) else self.X


def numbers(model, seed):
    X, y = problem(model, 48, 4, seed)
    return Rows(X.astype(np.float32), y)


def counts(model, seed):
    X, y = numbers(model, seed)
    return Rows(X, np.rint(np.abs(y)))


def frame(model, seed):
    """Strings, numbers and gaps. Each seed brings a site of its own."""
    rng = np.random.default_rng(seed)
    site, price = rng.integers(5, size=48), rng.integers(20, size=48)
    sites = ["news", "café", "7", None, f"site {seed}"]
    X = {
        "site": [sites[i] for i in site],
        "price": [i / 4 if i % 7 else None for i in price.tolist()],
        "ad": [f"ad {i % 3}" for i in range(48)],
    }
    y = 2 * (site % 2) + price / 8 + rng.normal(0, 0.2, 48)
    return Rows(X, y > 2 if is_classifier(model) else y)


def rich_cells(model, seed):
    """Free text, weighted tags, vectors and times."""
    X, y = frame(model, seed)
    X["title"] = [f"Große {site}, AD {i % 4}" for i, site in enumerate(X["site"])]
    X["tags"] = [{"new": i / 8, str(i % 3): -1.0} for i in range(48)]
    X["vector"] = [[i % 5 / 4, -0.1] for i in range(48)]
    X["at"] = [f"2024-03-{1 + i % 9:02}T{i % 24:02}:30+02:00" for i in range(48)]
    return Rows(X, y)


def frame_of_clicks(model, seed):
    return frame(sr.GBDT(), seed)


def ids(model, seed):
    """Enough users to get target encoding, and a cross that matters."""
    rng = np.random.default_rng(seed)
    user, site, ad = rng.integers([[20], [5], [5]], size=(3, 250))
    X = {"user": [f"u{i}" for i in user], "site": [f"s{i}" for i in site], "ad": ad.tolist()}
    return Rows(X, (user % 3 == 0) | ((site + 2 * ad) % 5 < 2))


def ratings(model, seed):
    X, y = ids(model, seed)
    return Rows(X, 1.0 + 3 * y)


def positives(model, seed):
    return Rows(ids(model, seed).X, None)


def sparse_positives(model, seed):
    """Enough users with a site to find for a ranker to learn."""
    user, step = np.random.default_rng(seed).integers([[60], [9]], size=(2, 330))
    return Rows({"user": user.tolist(), "site": [f"s{i}" for i in (user + step) % 20]}, None)


def three_classes(make_rows):
    def labelled(model, seed):
        X, y = make_rows(sr.FTRLRegressor(), seed)
        return Rows(X, np.array(["low", "mid", "top"])[y.argsort().argsort() * 3 // len(y)])

    return labelled


class Case(NamedTuple):
    """`steps` are chained at each use: a saved Pipeline would tie the file to one scikit-learn."""

    make_rows: Callable
    steps: tuple
    fit_arguments: dict
    is_compact: bool = False

    def rows(self, seed):
        return self.make_rows(self.steps[-1], seed)

    def fitted(self):
        steps, rows = [seeded(step) for step in self.steps], self.rows(0)
        for step in steps[:-1]:
            step.fit(rows.table)
        steps[-1].fit(last_input(steps, rows), rows.y, **self.fit_arguments)
        return [*steps[:-1], steps[-1].compact()] if self.is_compact else steps


def case(make_rows, *steps, **fit_arguments):
    return Case(make_rows, steps, fit_arguments)


def last_input(steps, rows):
    return make_pipeline(*steps[:-1]).transform(rows.table) if steps[:-1] else rows.table


def outputs(model, rows):
    """What each method of a Pipeline, or of the last of a list of steps, makes of the rows."""
    model, X = (model[-1], last_input(model, rows)) if type(model) is list else (model, rows.table)
    results = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    return {name: r.toarray() if sp.issparse(r) else np.asarray(r) for name, r in results.items()}


def go_on(steps, rows, fit_arguments):
    """Train the last step further, if it can be."""
    model, parameters = steps[-1], steps[-1].get_params()
    if "compact" in getattr(getattr(model, "_model", None), "settings", ()):
        return
    if streams(model):
        model.partial_fit(last_input(steps, rows), rows.y)
    elif "warm_start" in parameters:
        if "n_estimators" in parameters:
            model.set_params(n_estimators=model.n_estimators + 3)
        model.set_params(warm_start=True).fit(last_input(steps, rows), rows.y, **fit_arguments)


def streams(model):
    return hasattr(model, "partial_fit")


HASHER = sr.FieldHasher(n_features=2**14, crosses=[("site", "ad")])
LINEAR = {"l1": 1e-3, "l2": 1e-2, "max_iter": 4}
FM = {"n_factors": 2, "max_iter": 4}
CATALOGUE = {"item_features": [{"site": f"s{i}", "tags": ["a", "b"][: i % 3]} for i in range(6)]}
BOOSTER = {"n_estimators": 4, "max_depth": 2, "learning_rate": 0.5}

# A name is that of a file in saved/, so it never changes.
CASES = {
    "hasher": case(frame, sr.FieldHasher(n_features=16, binned_features=["price"])),
    "hasher-quantiles": case(frame, sr.FieldHasher(n_features=64, n_bins=4)),
    "hasher-rich-cells": case(
        rich_cells,
        sr.FieldHasher(
            n_features=48,
            cross_patterns=[("a*", "ta*")],
            text_features=["title"],
            ngram_range=(1, 2),
            weighted_features=["tags"],
            vector_features=["vector"],
            time_features=["at"],
        ),
    ),
    "second-order-tweedie": case(
        counts, sr.SecondOrderBoostingRegressor(loss="tweedie", tweedie_power=1.2, **BOOSTER)
    ),
    "cart-poisson": case(counts, sr.CARTRegressor(criterion="poisson", max_depth=3)),
    "ftrl-hashed": case(frame, HASHER, sr.FTRLClassifier(**LINEAR)),
    "ftrl-classes": case(
        three_classes(numbers), sr.FTRLClassifier(class_weight={"top": 2.0}, **LINEAR)
    ),
    "ftrl-poisson": case(counts, sr.FTRLRegressor(loss="poisson", **LINEAR)),
    "ftrl-no-intercept": case(numbers, sr.FTRLRegressor(fit_intercept=False, **LINEAR)),
    "fobos-adagrad": case(numbers, sr.FOBOSClassifier(class_weight={0: 2.0}, **LINEAR)),
    "fobos-invscaling": case(numbers, sr.FOBOSRegressor(schedule="invscaling", **LINEAR)),
    "fobos-constant": case(numbers, sr.FOBOSRegressor(schedule="constant", **LINEAR)),
    "rda-adagrad": case(numbers, sr.RDARegressor(loss="huber", **LINEAR)),
    "rda-invscaling": case(numbers, sr.RDAClassifier(schedule="invscaling", **LINEAR)),
    "rda-constant": case(numbers, sr.RDAClassifier(schedule="constant", **LINEAR)),
    **{
        f"fm-{name}-{solver}": case(make_rows, cls(solver=solver, **FM))
        for name, make_rows, cls in [
            ("classes", three_classes(numbers), sr.FMClassifier),
            ("values", numbers, sr.FMRegressor),
        ]
        for solver in ("adagrad", "ftrl", "sgd", "als", "mcmc")
    },
    "ftrl-ageing": case(frame, HASHER, sr.FTRLClassifier(half_life=40, **LINEAR)),
    "fobos-ageing": case(numbers, sr.FOBOSRegressor(half_life=40, **LINEAR)),
    "rda-ageing": case(three_classes(numbers), sr.RDAClassifier(half_life=40, **LINEAR)),
    "fm-ageing": case(numbers, sr.FMRegressor(solver="ftrl", half_life=40, **FM)),
    "ffm-ageing": case(
        frame, HASHER, sr.FFMClassifier(half_life=40, inclusion_probability=0.1, **FM)
    ),
    "ftrl-compact": case(frame, HASHER, sr.FTRLClassifier(**LINEAR))._replace(is_compact=True),
    "fm-compact": case(numbers, sr.FMClassifier(**FM))._replace(is_compact=True),
    "fm-degree-3": case(numbers, sr.FMClassifier(degree=3, **FM)),
    "fm-hashed-mcmc": case(frame, HASHER, sr.FMClassifier(solver="mcmc", **FM)),
    "ffm-hashed-adagrad": case(frame, HASHER, sr.FFMClassifier(**FM)),
    "ffm-ftrl": case(numbers, sr.FFMClassifier(solver="ftrl", fields=list("aabc"), **FM)),
    "ffm-sgd": case(three_classes(numbers), sr.FFMClassifier(solver="sgd", **FM)),
    "gbdt": case(frame, sr.GBDT(**BOOSTER)),
    "gbdt-classes": case(three_classes(frame), sr.GBDTClassifier(**BOOSTER)),
    "gbdt-huber": case(frame, sr.GBDTRegressor(loss="huber", **BOOSTER)),
    "gbdt-quantile": case(numbers, sr.GBDTRegressor(loss="quantile", quantile=0.7, **BOOSTER)),
    "second-order-statistics": case(ids, sr.SecondOrderBoosting(max_crosses=2, **BOOSTER)),
    "cart": case(frame, sr.CARTTree(max_depth=3)),
    "cart-classes": case(
        three_classes(numbers), sr.CARTClassifier(criterion="entropy", max_bins=8)
    ),
    "cart-values": case(frame, sr.CARTRegressor(max_leaf_nodes=6)),
    "id3": case(three_classes(frame), sr.ID3Classifier()),
    "c45": case(three_classes(frame), sr.C45Classifier()),
    "recommender-ratings": case(ratings, sr.Recommender(sr.FMRegressor(**FM), **CATALOGUE)),
    "recommender-clicks": case(ids, sr.Recommender(sr.FMClassifier(**FM))),
    "recommender-positives": case(positives, sr.Recommender(sr.FMClassifier(**FM), **CATALOGUE)),
    "implicit-als": case(positives, sr.ImplicitALS(n_factors=3)),
    "ease": case(positives, sr.EASE(max_items=4)),
    "item-neighbors": case(positives, sr.ItemNeighbors()),
    "two-stage": case(
        sparse_positives,
        sr.TwoStageRecommender(
            retrievers=[sr.ItemNeighbors(n_neighbors=3)],
            ranker=sr.SecondOrderBoostingRanker(**BOOSTER),
            **CATALOGUE,
        ),
    ),
    "ranker": case(counts, sr.SecondOrderBoostingRanker(**BOOSTER), query_id=np.arange(48) // 8),
    "leaf-encoder": case(frame_of_clicks, sr.LeafEncoder(sr.GBDT(**BOOSTER))),
    "second-order-poisson": case(counts, sr.SecondOrderBoosting(loss="poisson", **BOOSTER)),
    "second-order-binary": case(frame, sr.SecondOrderBoosting(subsample=0.8, **BOOSTER)),
    "second-order-classes": case(three_classes(frame), sr.SecondOrderBoostingClassifier(**BOOSTER)),
    "second-order-values": case(
        frame, sr.SecondOrderBoostingRegressor(monotonic_cst={"price": 1}, max_bins=None, **BOOSTER)
    ),
}


def click_scorer(name, **options):
    return "gbdt", partial(sr.metrics.get_scorer, name, **options)


def click_metric(name):
    """scikit-learn's own scorer holds it. Saving that would tie the file to one scikit-learn."""
    return "gbdt", lambda: sr.metrics.get_scorer(name)._score_func


def list_scorer(name, case_name="recommender-positives", **options):
    return case_name, partial(sr.metrics.get_top_k_scorer, name, **options)


# A fitted search holds its scorer, so users have these in their files. Each is saved in
# saved/scorers/ with its score for one of the saved models above.
SCORERS = {
    "normalized-entropy": click_metric("neg_normalized_entropy"),
    "calibration-error": click_metric("neg_calibration_error"),
    "group-auc": click_scorer("group_auc", group="ad", average="macro"),
    "group-recall": click_scorer("recall_at_k", group=2, k=3),
    "group-ndcg": click_scorer("ndcg_at_k", group="ad", k=12, gain="exponential"),
    "group-map": click_scorer("map_at_k", group="ad", k=12),
    "top-k-recall": list_scorer("recall_at_k", k=2, exclude_seen=False),
    "top-k-ndcg": list_scorer(
        "ndcg_at_k", "recommender-ratings", k=3, threshold=4, exclude_seen=False
    ),
    "top-k-map": list_scorer(
        "map_at_k", "recommender-clicks", k=3, min_support=48, exclude_seen=False
    ),
}
