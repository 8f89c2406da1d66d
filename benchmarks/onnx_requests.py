"""The time of one request under onnxruntime, beside that of the model in Python.

    python benchmarks/onnx_requests.py path/to/criteo.tsv

The file is in the format of Criteo's train.txt: a label, 13 counts and 26 ids. A request is one
row, as a dict for Python and as ready tensors for the graph. Each side has one thread.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from onnxruntime import InferenceSession, SessionOptions
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import sklearn_recsys as sr
from sklearn_recsys.onnx import to_inputs, to_onnx

N_FITTED, N_REQUESTS, N_PASSES, BATCH = 9000, 200, 5, 1000


def microseconds(answer: Callable[[Any], Any], requests: Sequence[Any]) -> float:
    """The median over the requests, each at its best of several passes."""
    times = np.empty((N_PASSES, len(requests)))
    for repeat, i in np.ndindex(times.shape):
        start = time.perf_counter()
        answer(requests[i])
        times[repeat, i] = time.perf_counter() - start
    return 1e6 * float(np.median(times.min(axis=0)))


def report(name: str, model: Any, answer: Callable[[Any], Any], rows: list[Any]) -> None:
    exported, options = to_onnx(model, rows), SessionOptions()
    options.intra_op_num_threads = 1
    run = partial(InferenceSession(exported.SerializeToString(), options).run, None)
    requests = [[row] for row in rows[:N_REQUESTS]]
    alone = microseconds(run, [to_inputs(exported, request) for request in requests])
    together = microseconds(run, [to_inputs(exported, rows)]) / len(rows)
    in_python = microseconds(answer, requests)
    print(f"{name:34}{alone:10,.0f}{together:10,.1f}{in_python:10,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    names = ["label", *(f"I{j}" for j in range(13)), *(f"C{j}" for j in range(26))]
    X = pd.read_csv(parser.parse_args().path, sep="\t", names=names, nrows=N_FITTED + BATCH)
    y = X.pop("label")[:N_FITTED]
    rows = X[N_FITTED:].to_dict("records")
    models = {
        "FieldHasher, FTRL": make_pipeline(sr.FieldHasher(), sr.FTRLClassifier()),
        "FieldHasher, FM": make_pipeline(sr.FieldHasher(), sr.FMClassifier(max_iter=1)),
        "FieldHasher, FFM": make_pipeline(sr.FieldHasher(), sr.FFMClassifier(max_iter=1)),
        "LeafEncoder, FTRL": make_pipeline(sr.LeafEncoder(), sr.FTRLClassifier()),
        "SecondOrderBoosting": sr.SecondOrderBoosting(random_state=0),
    }
    print(f"{'microseconds':34}{'request':>10}{'in batch':>10}{'Python':>10}")
    for name, model in models.items():
        report(name, model.fit(X[:N_FITTED], y), model.predict_proba, rows)
    name, model = next(iter(models.items()))
    foreign = [row | {"C0": f"São Paulo {i}"} for i, row in enumerate(rows)]
    report(f"{name}, non-ASCII id", model, model.predict_proba, foreign)
    als = sr.ImplicitALS(n_factors=64, l2=10, confidence=10, count_power=0, max_iter=2)
    als.fit(np.random.default_rng(0).integers([5000, 10_000], size=(100_000, 2)))
    users = np.resize(als.user_ids_, BATCH).tolist()
    report(f"ImplicitALS, {len(als.item_ids_):,} items", als, als.recommend, users)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
