"""Recall and NDCG at 10 from implicit feedback, against implicit's ALS and popularity.

    python benchmarks/top_k.py path/to/ml-100k

Each split holds out a random fifth of the positives. Recommender keeps its defaults. ALS is
searched anew for each split, on a fifth of the training rows, and is then fitted on all of them.
Every method ranks all films but the user's own training ones, and is judged by the same code.
"""

import argparse
import itertools
import time

import numpy as np
import scipy.sparse as sp
from implicit.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from sklearn_recsys import Recommender
from sklearn_recsys.datasets import fetch_movielens

K = 10
ALS_GRID = [
    {"factors": factors, "alpha": alpha, "regularization": penalty * alpha**0.75}
    for factors, alpha, penalty in itertools.product((16, 32, 64, 128), (2, 4, 8), (7, 10, 13, 17))
]


def matrix_of(pairs: np.ndarray, shape: tuple[int, int]) -> sp.csr_matrix:
    return sp.csr_matrix((np.ones(len(pairs), np.float32), pairs.T), shape)


def judge(scores: np.ndarray, training: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    scores = np.array(scores, np.float64)
    scores[tuple(training.T)] = -np.inf
    relevant = matrix_of(held_out, scores.shape).toarray()
    users = np.flatnonzero(relevant.any(axis=1))
    hits = relevant[users[:, None], np.argsort(-scores[users], kind="stable")[:, :K]]
    counts, discounts = relevant[users].sum(axis=1).astype(int), 1 / np.log2(np.arange(K) + 2)
    ideal = discounts.cumsum()[np.minimum(counts, K) - 1]
    return np.array([np.mean(hits.sum(axis=1) / counts), np.mean(hits @ discounts / ideal)])


def als(training: np.ndarray, shape: tuple[int, int], **settings: float) -> np.ndarray:
    model = AlternatingLeastSquares(random_state=0, num_threads=1, **settings)
    model.fit(matrix_of(training, shape), show_progress=False)
    return model.user_factors @ model.item_factors.T


def ours(training: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    model = Recommender(random_state=0).fit(training)
    scores = np.full(shape, -np.inf)
    scores[:, model.item_ids_] = model.user_vectors(range(shape[0])) @ model.item_vectors().T
    return scores


def popularity(training: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.tile(np.bincount(training[:, 1], minlength=shape[1]), (shape[0], 1))


def run(pairs: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    shape, draws = tuple(pairs.max(axis=0) + 1), np.random.default_rng(seed).random(len(pairs))
    training, test = pairs[draws < 0.8], pairs[draws >= 0.8]
    inner, validation = pairs[draws < 0.64], pairs[(draws >= 0.64) & (draws < 0.8)]
    best = max(ALS_GRID, key=lambda grid: judge(als(inner, shape, **grid), inner, validation).sum())
    print(f"split {seed}: ALS takes", ", ".join(f"{name} {x:.3g}" for name, x in best.items()))
    results = {}
    for name, method, settings in (
        ("Recommender()", ours, {}),
        ("ALS, searched", als, best),
        ("ALS, defaults", als, {}),
        ("popularity", popularity, {}),
    ):
        start = time.perf_counter()
        scores = method(training, shape, **settings)
        seconds = time.perf_counter() - start
        results[name] = np.append(judge(scores, training, test), seconds)
    return results


def show(results: dict[str, np.ndarray]) -> None:
    for name, (recall, ndcg, seconds) in results.items():
        print(f"  {name:<14} recall {recall:.4f}  NDCG {ndcg:.4f}  {seconds:.2f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="holds u.data, u.user and u.item")
    parser.add_argument("--min-rating", type=float, default=4, help="of a positive")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="one for each split")
    arguments = parser.parse_args()
    ratings = fetch_movielens(folder=arguments.folder).ratings
    pairs = ratings.loc[ratings["rating"] >= arguments.min_rating, ["user", "item"]].to_numpy()
    splits = []
    with threadpool_limits(1):
        for seed in arguments.seeds:
            splits.append(run(pairs, seed))
            show(splits[-1])
    print("mean")
    show({name: np.mean([split[name] for split in splits], axis=0) for name in splits[0]})


if __name__ == "__main__":
    main()
