"""The jobs that compare.py times: for each, what we run and what the peers run."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.csv
import vowpalwabbit
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import sklearn_recsys as sr

SCRATCH = TemporaryDirectory()


class Race(NamedTuple):
    """The first runner is ours. `loss` scores a runner's model on rows that it has not seen."""

    runners: dict[str, Callable[[], Any]]
    loss: Callable[[Any], float] | None = None


def id_frame(n_rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """39 categorical columns, with from 10 to a million values, of which a few are common."""
    columns, logit = {}, np.full(n_rows, -1.2)
    for j, size in enumerate(np.geomspace(10, 1e6, 39).astype(int)):
        values = (size ** rng.random(n_rows)).astype(int)
        logit += rng.normal(0, 0.2, size + 1)[values]
        columns[f"c{j}"] = pd.Categorical(values).rename_categories("{:x}-".format)
    return pd.DataFrame(columns), rng.random(n_rows) < expit(logit)


def hashed_ids(n_rows: int, rng: np.random.Generator, bits: int = 22) -> tuple[Any, np.ndarray]:
    frame, y = id_frame(n_rows, rng)
    return sr.FieldHasher(n_features=2**bits).transform(frame), y


def numbers(
    n_rows: int, rng: np.random.Generator, n_columns: int = 28, n_classes: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's score is a sum of products of pairs of columns, and of steps."""
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    a, b = rng.integers(min(n_columns, 50), size=(2, 40))
    terms = np.hstack([np.tanh(X[:, a]) * X[:, b], X[:, a] > rng.normal(size=40)])
    scores = terms @ rng.normal(0, 0.3, (80, n_classes))
    return X, (scores - scores.mean(axis=0) + rng.gumbel(size=scores.shape)).argmax(axis=1)


def fitting(models: dict[str, Any], X: Any, y: np.ndarray) -> Race:
    n = len(y) * 10 // 11
    runners = {name: partial(model.fit, X[:n], y[:n]) for name, model in models.items()}
    return Race(
        runners, lambda model: log_loss(y[n:], model.predict_proba(X[n:]), labels=model.classes_)
    )


def calling(times: int, calls: dict[str, Callable[[Any], Any]], X: Any) -> Race:
    def repeated(call: Callable[[Any], Any]) -> list[Any]:
        return [call(X) for _ in range(times)]

    return Race({name: partial(repeated, call) for name, call in calls.items()})


def sgd() -> SGDClassifier:
    rate = {"learning_rate": "constant", "eta0": 0.01}
    return SGDClassifier("log_loss", penalty="elasticnet", alpha=1e-6, shuffle=False, **rate)


def boosters(depth: int | None = None, leaves: int = 31, rounds: int = 100) -> dict[str, Any]:
    """The same trees from each library."""
    same = {"learning_rate": 0.1, "n_estimators": rounds, "reg_lambda": 1, "min_child_weight": 1e-3}
    shape = {"max_depth": depth, "max_leaf_nodes": leaves, "early_stopping": False}
    policy = "depthwise" if depth else "lossguide"
    return {
        "ours": sr.SecondOrderBoosting(**shape, **same),
        "XGBoost": XGBClassifier(
            max_depth=depth or 0, max_leaves=leaves, grow_policy=policy, **same
        ),
        "LightGBM": LGBMClassifier(
            max_depth=depth or -1, num_leaves=leaves, min_child_samples=1, verbose=-1, **same
        ),
        "HistGradientBoosting": HistGradientBoostingClassifier(
            max_iter=rounds, l2_regularization=1, min_samples_leaf=1, **shape
        ),
    }


def one_pass(
    make: Callable[[], Any], n_rows: int, rng: np.random.Generator, bits: int = 22
) -> Race:
    X, y = hashed_ids(n_rows * 11 // 10, rng, bits)
    X_train, y_train = X[:n_rows], y[:n_rows]

    def stream(make: Callable[[], Any]) -> Any:
        return make().partial_fit(X_train, y_train, classes=[False, True])

    runners = {"ours": partial(stream, make), "SGDClassifier": partial(stream, sgd)}
    return Race(runners, lambda model: log_loss(y[n_rows:], model.predict_proba(X[n_rows:])))


def default_fit(n_rows: int, rng: np.random.Generator) -> Race:
    """Our `fit`, which finds its own number of epochs, against one epoch of the peer."""
    models = {"ours": sr.FTRLClassifier(), "SGDClassifier": sgd().set_params(max_iter=1, tol=None)}
    return fitting(models, *hashed_ids(n_rows * 11 // 10, rng))


def from_file(n_rows: int, rng: np.random.Generator) -> Race:
    """Each reads raw ids from its usual text format, and learns them with FTRL."""
    frame, y = id_frame(n_rows // 2, rng)
    table, text = Path(SCRATCH.name, "log.csv"), Path(SCRATCH.name, "log.vw")
    frame.assign(clicked=y.astype(int)).to_csv(table, index=False)
    named = {name: frame[name].cat.rename_categories(f"{name}={{}}".format) for name in frame}
    lines = pd.DataFrame({"label": 2 * y - 1, "bar": "|", **named})
    lines.to_csv(text, sep=" ", header=False, index=False)

    def ours() -> None:
        model = make_pipeline(sr.FieldHasher(n_features=2**22), sr.FTRLClassifier())
        sr.fit_stream(model, pyarrow.csv.open_csv(table), target="clicked", classes=[0, 1])

    def peer() -> None:
        options = "--ftrl --l1 1 --l2 1 -b 22 --loss_function logistic --quiet"
        vowpalwabbit.Workspace(options, data=str(text)).finish()

    return Race({"ours": ours, "Vowpal Wabbit": peer})


def hashing(n_rows: int, rng: np.random.Generator) -> Race:
    frame = id_frame(n_rows // 5, rng)[0].astype(str)
    ours, peer = sr.FieldHasher().transform, FeatureHasher().transform
    return Race(
        {"ours": partial(ours, frame), "FeatureHasher": partial(peer, frame.to_dict("records"))}
    )


def request(n_rows: int, rng: np.random.Generator) -> Race:
    frame, y = id_frame(2000, rng)
    records = frame.to_dict("records")
    ours = make_pipeline(sr.FieldHasher(), sr.FTRLClassifier()).fit(records, y)
    peer = make_pipeline(FeatureHasher(), sgd()).fit(records, y)
    return calling(
        500, {"ours": ours.predict_proba, "scikit-learn": peer.predict_proba}, records[:1]
    )


def reading(n_rows: int, rng: np.random.Generator) -> Race:
    X, y = hashed_ids(n_rows // 5, rng)
    path, options = str(Path(SCRATCH.name, "rows.svm")), {"n_features": 2**22, "zero_based": True}
    dump_svmlight_file(X, y.astype(int), path)
    peer = partial(load_svmlight_file, path, **options)
    return Race({"ours": lambda: list(sr.iter_svmlight(path, **options)), "scikit-learn": peer})


def cart(n_rows: int, rng: np.random.Generator) -> Race:
    models = {
        "ours": sr.CARTTree(max_depth=12),
        "scikit-learn": DecisionTreeClassifier(max_depth=12),
    }
    return Race(fitting(models, *numbers(n_rows // 5, rng)).runners)


def boost_sparse(n_rows: int, rng: np.random.Generator) -> Race:
    """Without LightGBM, which takes over nine minutes on it, and scikit-learn, which refuses."""
    models = {name: boosters()[name] for name in ("ours", "XGBoost")}
    return fitting(models, *hashed_ids(n_rows // 4, rng, 16))


def boost_ids(n_rows: int, rng: np.random.Generator) -> Race:
    models = {"ours": sr.SecondOrderBoosting(), "LightGBM": LGBMClassifier(verbose=-1)}
    return fitting(models, *id_frame(n_rows * 33 // 100, rng))


def boost_predict(n_rows: int, rng: np.random.Generator) -> Race:
    X, y = numbers(max(n_rows // 5, 20_000), rng)
    fitted = {name: model.fit(X[:20_000], y[:20_000]) for name, model in boosters(6, 64).items()}
    return calling(1, {name: model.predict_proba for name, model in fitted.items()}, X)


def boost_request(n_rows: int, rng: np.random.Generator) -> Race:
    frame, y = sr.datasets.make_clicks(20_000, as_frame=True, random_state=rng.integers(2**31))
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    models = {"ours": sr.SecondOrderBoosting(), "LightGBM": LGBMClassifier(verbose=-1)}
    return calling(
        100, {name: m.fit(frame, y).predict_proba for name, m in models.items()}, frame[:1]
    )


def candidates(n_rows: int, rng: np.random.Generator) -> Race:
    """We get 500 dicts of text, and the peer gets the codes of its categories."""
    frame, y = id_frame(20_000, rng)
    ours = sr.SecondOrderBoosting(n_jobs=1).fit(frame, y)
    peer = LGBMClassifier(n_jobs=1, verbose=-1).fit(frame, y).booster_
    codes = frame[:500].apply(lambda column: column.cat.codes).to_numpy(float)
    calls = {"ours": ours.predict_proba, "LightGBM": lambda _: peer.predict(codes, num_threads=1)}
    return calling(50, calls, json.loads(frame[:500].to_json(orient="records")))


PEERLESS = "fm", "ffm"  # a linear epoch is only their yardstick, so the chart leaves them out
# Each takes the number of rows of a large job, and a generator.
RACES: dict[str, Callable[[int, np.random.Generator], Race]] = {
    "ftrl": partial(one_pass, sr.FTRLClassifier),
    "fobos": partial(one_pass, sr.FOBOSClassifier),
    "rda": partial(one_pass, sr.RDAClassifier),
    "fm": partial(one_pass, partial(sr.FMClassifier, n_factors=16)),
    "ffm": lambda n, rng: one_pass(partial(sr.FFMClassifier, n_factors=4), n // 5, rng, 18),
    "default-fit": default_fit,
    "hashing": hashing,
    "from-file": from_file,
    "request": request,
    "reading": reading,
    "cart": cart,
    "boost-depth": lambda n, rng: fitting(boosters(6, 64), *numbers(n * 11 // 10, rng)),
    "boost-leaves": lambda n, rng: fitting(boosters(), *numbers(n * 11 // 10, rng)),
    "boost-sparse": boost_sparse,
    "boost-wide": lambda n, rng: fitting(boosters(rounds=20), *numbers(n // 100, rng, 2000)),
    "boost-classes": lambda n, rng: fitting(boosters(rounds=20), *numbers(n // 40, rng, 16, 26)),
    "boost-tiny": lambda n, rng: fitting(boosters(), *numbers(220, rng)),
    "boost-ids": boost_ids,
    "boost-predict": boost_predict,
    "boost-request": boost_request,
    "candidates": candidates,
}
