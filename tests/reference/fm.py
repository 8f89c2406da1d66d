"""Factorization machines by explicit sums, and their online steps by numerical gradients."""

import itertools

import numpy as np


def score(x, intercept, weights, factors, degree=2, fields=None):
    total = intercept + x @ weights
    for size in range(2, degree + 1):
        for chosen in map(list, itertools.combinations(np.flatnonzero(x), size)):
            vectors = factors[chosen] if fields is None else factors[chosen, fields[chosen[::-1]]]
            total += x[chosen].prod() * vectors.prod(axis=0).sum()
    return total


def gradient(function, array):
    result = np.zeros_like(array)
    for index in np.ndindex(array.shape):
        step = np.zeros_like(array)
        step[index] = 1e-6
        result[index] = (function(array + step) - function(array - step)) / 2e-6
    return result


def field_aware_slopes(x, factors, fields):
    """The derivative of `score` by each factor, a pair at a time."""
    slopes = np.zeros_like(factors)
    for i, j in itertools.permutations(np.flatnonzero(x), 2):
        slopes[i, fields[j]] += x[i] * x[j] * factors[j, fields[i]]
    return slopes
