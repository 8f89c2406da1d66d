"""C4.5 straight from its rules, with recursion and copies, and the impurities of CART."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import entr
from scipy.stats import norm


def entropy(weights):
    return entr(np.divide(weights, np.sum(weights))).sum() / np.log(2)


def risk(y, weights, criterion):
    """The impurity of some rows, times their weight."""
    if criterion == "squared_error":
        return weights @ (y - np.average(y, weights=weights)) ** 2
    shares = np.bincount(y, weights) / weights.sum()
    return weights.sum() * (1 - shares @ shares if criterion == "gini" else entropy(shares))


def estimated_errors(n, e, confidence=0.25):
    if n == 0:
        return 0
    if e < 1:
        at_zero = n * (1 - confidence ** (1 / n))
        return at_zero + e * (max(estimated_errors(n, 1, confidence), 1) - at_zero)
    if e + 0.5 >= n:
        return n
    f, z = (e + 0.5) / n, norm.isf(confidence)
    root = np.sqrt(f * (1 - f) / n + z**2 / (4 * n**2))
    return n * (f + z**2 / (2 * n) + z * root) / (1 + z**2 / n)


@dataclass
class Node:
    column: int = 0
    threshold: float | None = None
    children: list = field(default_factory=list)


class C45:
    """X holds codes in the columns of `n_values`, and NaN. A node's rows are given by weights."""

    def __init__(self, X, y, n_values):
        self.X, self.y, self.n_values = X, y, n_values
        self.root = self.prune(self.grow(np.ones(len(y))), np.ones(len(y)))

    def counts(self, w):
        return np.bincount(self.y, w)

    def known_parts(self, node, w):
        x = self.X[:, node.column]
        if node.threshold is None:
            return [w * (x == code) for code in range(self.n_values[node.column])]
        return [w * (x <= node.threshold), w * (x > node.threshold)]

    def parts(self, node, w):
        known, unknown = self.known_parts(node, w), w * np.isnan(self.X[:, node.column])
        return [part + unknown * part.sum() / np.sum(known) for part in known]

    def gain(self, node, w, least):
        parts = self.known_parts(node, w)
        if sum(part.sum() >= least - 1e-9 for part in parts) < 2:
            return None
        before, *after = (
            p.sum() * entropy(self.counts(p)) for p in [sum(parts), *parts] if p.any()
        )
        return (before - sum(after)) / w.sum()

    def candidate(self, j, w):
        if j in self.n_values:
            return self.gain(Node(j), w, 2), Node(j)
        x = self.X[:, j]
        values = np.unique(x[(w > 0) & ~np.isnan(x)])
        least = np.clip(0.1 * w[~np.isnan(x)].sum() / len(set(self.y)), 2, 25)
        cuts = [Node(j, x[x <= middle].max()) for middle in (values[1:] + values[:-1]) / 2]
        scored = [(g, cut) for cut in cuts if (g := self.gain(cut, w, least)) is not None]
        gain, cut = max(scored, key=lambda pair: round(pair[0], 9), default=(0, None))
        gain -= np.log2(len(scored) or 1) / w.sum()
        return gain if gain > 1e-6 else None, cut

    def ratio(self, gain, node, w):
        sizes = [part.sum() for part in self.known_parts(node, w)]
        return gain / entropy([*sizes, max(w.sum() - sum(sizes), 0)])

    def grow(self, w):
        if w.sum() < 4 - 1e-9 or np.count_nonzero(self.counts(w)) < 2:
            return Node()
        found = [self.candidate(j, w) for j in range(self.X.shape[1])]
        found = [(gain, node) for gain, node in found if gain is not None]
        usual = [g for g, node in found if self.n_values.get(node.column, 0) < 0.3 * len(w)]
        least = max(np.mean(usual) - 1e-3, 1e-6) if usual else np.inf
        rated = [(round(self.ratio(g, node, w), 9), node) for g, node in found if g >= least]
        if not rated:
            return Node()
        node = max(rated, key=lambda pair: pair[0])[1]
        node.children = [self.grow(part) for part in self.parts(node, w)]
        errors = sum(leaf.sum() - self.counts(leaf).max() for leaf in self.leaves(node, w))
        return node if errors < w.sum() - self.counts(w).max() - 1e-3 else Node()

    def leaves(self, node, w):
        if not node.children:
            return [w]
        pairs = zip(node.children, self.parts(node, w), strict=True)
        return [leaf for child, part in pairs for leaf in self.leaves(child, part)]

    def errors(self, node, w):
        leaves = self.leaves(node, w)
        return sum(estimated_errors(v.sum(), v.sum() - self.counts(v).max()) for v in leaves)

    def prune(self, node, w):
        if not node.children:
            return node
        parts = self.parts(node, w)
        node.children = [self.prune(*pair) for pair in zip(node.children, parts, strict=True)]
        heaviest = node.children[-1 - np.argmax([part.sum().round(7) for part in parts[::-1]])]
        leaf, subtree, raised = (self.errors(option, w) for option in (Node(), node, heaviest))
        if leaf <= min(subtree, raised) + 0.1:
            return Node()
        return self.prune(heaviest, w) if raised <= subtree + 0.1 else node
