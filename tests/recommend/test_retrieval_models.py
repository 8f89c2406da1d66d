"""Each retrieval model against its formula in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sklearn_recsys as sr


def counts(n_users, n_items, density=0.2):
    """Most counts are 1, which is then the typical pair's. No row or column is empty."""
    rng = np.random.default_rng(0)
    matrix = (rng.random((n_users, n_items)) < density) * rng.choice(
        [1.0, 1, 1, 3], (n_users, n_items)
    )
    matrix[np.arange(max(matrix.shape)) % n_users, np.arange(max(matrix.shape)) % n_items] = 1
    return matrix


def scores(model, matrix):
    model.set_params(count_power=1).fit(np.argwhere(matrix), sample_weight=matrix[matrix > 0])
    return model.predict(np.argwhere(matrix >= 0)).reshape(matrix.shape)


@pytest.mark.parametrize("shape", [(500, 450), (20, 90)], ids=["two panels", "few users"])
def test_ease(shape):
    matrix = counts(*shape)
    inverse = np.linalg.inv(matrix.T @ matrix + 20 * np.eye(shape[1]))
    weights = np.eye(shape[1]) - inverse / inverse.diagonal()
    assert_allclose(scores(sr.EASE(l2=20), matrix), matrix @ weights, atol=1e-3)


def test_ease_keeps_the_popular_items():
    matrix = counts(60, 30)
    kept = np.sort(np.argsort(-(matrix > 0).sum(axis=0), kind="stable")[:20])
    found = scores(model := sr.EASE(l2=5, max_items=20), matrix)
    assert_allclose(
        found[:, kept], scores(sr.EASE(l2=5), counts(60, 30)[:, kept]).clip(0), atol=1e-5
    )
    assert not np.delete(found, kept, axis=1).any()
    assert len(model.recommend([0], 30, exclude_seen=False)[0]) == 30


@pytest.mark.parametrize("model", [sr.EASE(), sr.ItemNeighbors()], ids=repr)
def test_popular_items_follow_the_related_ones(model):
    crowd = [[user, item] for item in range(1, 6) for user in range(item)]
    model.fit([*crowd, [10, 6], [11, 6], [11, 7]])
    [items], [found] = model.recommend([10], 4, return_scores=True)
    assert items.tolist() == [7, 5, 4, 3]
    assert np.sign(found).tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("similarity", ["cosine", "rp3beta", "bm25"])
def test_neighbors(similarity):
    matrix = counts(80, 40)
    matrix[matrix > 1] *= 1 + np.random.default_rng(0).random((matrix > 1).sum())  # no ties
    of_users, of_items, squares = matrix.sum(axis=1), matrix.sum(axis=0), (matrix**2).sum(axis=0)
    shared = matrix.T @ (matrix / of_users[:, None] ** 0.7)
    n_items = (matrix > 0).sum(axis=1, keepdims=True)
    bm25 = matrix * 2.2 / (matrix + 1.2 * (0.25 + 0.75 * of_items / of_items.mean()))
    bm25 *= np.log(1 + (40 - n_items + 0.5) / (n_items + 0.5))
    expected = {
        "cosine": shared / squares[:, None] ** 0.6 / squares**0.4,
        "rp3beta": shared / of_items[:, None] ** 0.7 / of_items**0.4,
        "bm25": bm25.T @ bm25,
    }[similarity] * (1 - np.eye(40))
    expected *= expected >= np.sort(expected)[:, [-7]]
    model = sr.ItemNeighbors(
        similarity=similarity, n_neighbors=7, user_damping=0.7, item_damping=0.4
    )
    assert_allclose(scores(model, matrix), matrix @ expected, rtol=1e-4)
    assert_array_equal(model.similar_items([3], k=7)[0], np.argsort(-expected[3])[:7])


def test_als_solves_both_sides_normal_equations():
    matrix = counts(50, 30)
    model = sr.ImplicitALS(n_factors=5, confidence=3, l2=4, max_iter=150, random_state=0)
    found, users, items = scores(model, matrix), model.user_vectors(), model.item_vectors()
    assert_allclose(found, users @ items.T, atol=1e-12)
    for rows, own, others in (matrix, users, items), (matrix.T, items, users):
        typical = rows.shape[1] + 3 * (rows > 0).sum() / len(rows)
        for row, vector in zip(rows, own, strict=True):
            penalty = 4 * np.sqrt((1 + 3 * row).sum() / typical)
            weighted = others.T * (1 + 3 * row)
            exact = np.linalg.solve(weighted @ others + penalty * np.eye(8), weighted @ (row > 0))
            assert_allclose(vector, exact, atol=5e-3)


def test_an_als_session_is_solved_as_a_user_is():
    matrix = counts(50, 30) > 0
    model = sr.ImplicitALS(n_factors=5, l2=4, random_state=0).fit(np.argwhere(matrix))
    as_session = model.recommend_for_sessions([np.flatnonzero(matrix[7])], return_scores=True)
    assert_allclose(as_session, model.recommend([7], return_scores=True), atol=1e-3)
