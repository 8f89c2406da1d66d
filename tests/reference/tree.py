"""A tree grown by trying every split, and a forest walked a node at a time."""

import itertools

import numpy as np


def candidates(x, is_categorical):
    """Every way to send some of the rows left."""
    missing, values = np.isnan(x), np.unique(x[~np.isnan(x)])
    if is_categorical:
        sets = (itertools.combinations(values, size) for size in range(1, len(values) + 1))
        return [np.isin(x, chosen) for chosen in itertools.chain(*sets)]
    return [(x <= value) | extra for value in values for extra in (False, missing)]


def grow(X, g, h, *, depth, leaves, l1, l2, min_hessian, categorical=()):
    """Return the value of each row's leaf."""

    def pull(rows):
        return np.sign(g[rows].sum()) * max(abs(g[rows].sum()) - l1, 0)

    def score(rows):
        return pull(rows) ** 2 / (h[rows].sum() + l2)

    def best_split(rows, level):
        best = (1e-9, rows, level, None)
        for j in range(X.shape[1] if level < depth else 0):
            for left in candidates(X[rows, j], j in categorical):
                if min(h[rows[left]].sum(), h[rows[~left]].sum()) >= max(min_hessian, 1e-12):
                    gain = score(rows[left]) + score(rows[~left]) - score(rows)
                    best = (gain, rows, level, left) if gain > best[0] else best
        return best

    frontier = [best_split(np.arange(len(X)), 0)]
    while len(frontier) < leaves:
        frontier.sort(key=lambda leaf: leaf[0])
        _, rows, level, left = frontier[-1]
        if left is None:
            break
        frontier[-1:] = best_split(rows[left], level + 1), best_split(rows[~left], level + 1)
    values = np.empty(len(X))
    for _, rows, _, _ in frontier:
        values[rows] = -pull(rows) / (h[rows].sum() + l2)
    return values


def walk(tree, row):
    """The leaf of one encoded row, by the rule that tree/_forest.py gives."""
    at = 0
    while (node := tree.nodes[at])["left"]:
        value = row[node["column"]]
        if node["n_categories"]:
            listed = tree.categories[node["first_category"] :][: node["n_categories"]]
            goes_left = (value in listed) != node["missing_left"]
        else:
            goes_left = node["missing_left"] if np.isnan(value) else value <= node["threshold"]
        at = node["left"] + (not goes_left)
    return at
