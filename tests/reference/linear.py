"""The eager rules: every weight is touched at every row."""

import numpy as np
from scipy.special import expit, softmax


def soft(value, amount):
    return np.sign(value) * np.maximum(np.abs(value) - amount, 0)


def loss_and_slopes(loss, scores, target, delta=1.0):
    if loss == "log_loss" and len(scores) == 1:
        p = expit(scores)
        return -np.log(p[0] if target else 1 - p[0]), p - target
    if loss == "log_loss":
        p = softmax(scores)
        return -np.log(p[target]), p - np.eye(len(p))[target]
    residual = scores - target
    if loss == "poisson":
        mean = np.exp(scores)
        return mean[0] - target + (target and target * np.log(target / mean[0])), mean - target
    if loss == "huber" and abs(residual[0]) > delta:
        return delta * (abs(residual[0]) - delta / 2), delta * np.sign(residual)
    return residual[0] ** 2 / 2, residual


def train(algorithm, X, y, weights, n_outputs, *, loss, schedule, learning_rate, beta, l1, l2):
    """Return the weights, with the intercept last, and the progressive loss."""
    X = np.column_stack([X, np.ones(len(X))])
    penalized = np.arange(X.shape[1]) < X.shape[1] - 1
    l1, l2 = l1 * penalized, l2 * penalized
    w, z, G, n = np.zeros((4, n_outputs, X.shape[1]))
    losses = []
    for t, (x, target, weight) in enumerate(zip(X, y, weights, strict=True), start=1):
        value, slopes = loss_and_slopes(loss, w @ x, target)
        losses.append(value)
        g = weight * np.outer(slopes, x)
        z += g - (np.sqrt(n + g**2) - np.sqrt(n)) / learning_rate * w
        G += g
        n += g**2
        eta = (
            learning_rate
            / {
                "adagrad": beta + np.sqrt(n),
                "invscaling": np.sqrt(t),
                "constant": 1,
            }[schedule]
        )
        if algorithm == "FTRL":
            w = -soft(z, l1) / (1 / eta + l2)
        elif algorithm == "FOBOS":
            w = soft(w - eta * g, eta * l1) / (1 + eta * l2)
        else:
            w = -eta * t * soft(G / t, l1) / (1 + eta * t * l2)
    return w, np.average(losses, weights=weights)
