"""A factorization machine that learns from implicit feedback, against sampled negatives.

Only pairs of a query's feature and an item's feature interact: others could not change a query's
ranking, or would repeat the item's weight.
"""

from functools import partial
from typing import Any

import numpy as np

from .._base.callbacks import Reporter
from .._core.blocks import blocks
from .._core.memory import aligned_zeros
from .._core.warn import warn
from .._data.duplicates import WeightedRows
from .._data.sparse import csr_arrays
from .._online.model import shuffled, split_into_updates
from ._fm import FMClassifier
from ._parameters import check_model_fits
from ._sampled_softmax import learn_interactions

# The columns of an entry, as `Feature` in _sampled_softmax.pyx.
WEIGHT, SQUARES, FACTOR_SQUARES, PENALTY, FACTORS = 0, 1, 2, 3, 8
AUTO_LEARNING_RATE, AUTO_L2_FACTORS = 0.5, 0.33
N_FACTORS, N_EPOCHS = 64, 30
USED = (
    "n_factors",
    "learning_rate",
    "l2_factors",
    "init_scale",
    "max_iter",
    "random_state",
    "verbose",
)


def check_settings(fm: FMClassifier) -> None:
    fm._check_parameters()
    for name, default in FMClassifier().get_params().items():
        if name not in (*USED, "n_jobs") and not np.array_equal(getattr(fm, name), default):
            raise ValueError(
                f"{name} has no meaning for positives alone, which use only {', '.join(USED)}. "
                "Leave it at its default, or pass y."
            )


def warn_if_small(fm: FMClassifier) -> None:
    """An FM's own defaults suit clicks. They stay, since a value that equals them may be meant."""
    if fm.n_factors == FMClassifier.n_factors:
        warn(
            f"This FM has {fm.n_factors} factors, which is few for implicit feedback. For the "
            f"defaults of Recommender(), give it n_factors={N_FACTORS} and max_iter={N_EPOCHS}."
        )


def l2_factors_of(fm: FMClassifier, n_negatives: int) -> float:
    if isinstance(fm.l2_factors, str):  # fewer negatives give smaller gradients
        return AUTO_L2_FACTORS * (n_negatives / (n_negatives + 1)) ** 2
    return float(fm.l2_factors)


def penalty_of(l2_factors: float, counts: Any) -> Any:
    """What a feature pays at each occurrence. Frequent ones need less of it."""
    return l2_factors / np.maximum(counts, 1) ** 0.25


def fit_implicit(
    fm: FMClassifier,
    queries: Any,
    items: Any,
    interactions: WeightedRows,
    n_negatives: int,
    reporter: Reporter,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's weight and factors side by side, and the loss of each epoch.

    `queries` and `items` are CSR matrices without an empty row, which use different columns of
    the same width. The rows of `interactions` point into the first, and its targets into the
    second.
    """
    seed = fm._draw_seed()
    rng = np.random.default_rng(seed)
    updates = split_into_updates(
        interactions._replace(targets=interactions.targets.astype(np.int32))
    )
    updates = updates._replace(weights=updates.weights / updates.weights.mean())
    popularity = np.bincount(updates.targets, updates.weights, items.shape[0])
    activity = np.bincount(updates.rows, updates.weights, queries.shape[0])
    counts = activity @ queries + popularity @ items
    entries = _first_entries(fm, counts > 0, rng)
    entries[:, PENALTY] = penalty_of(l2_factors_of(fm, n_negatives), counts)
    # Popular items are the harder negatives, and so teach more.
    sampling_weights = np.ceil(np.sqrt(popularity)).astype(np.int64)
    pool = np.repeat(np.arange(len(sampling_weights), dtype=np.int32), sampling_weights)
    log_chances = np.log(np.maximum(sampling_weights, 1)).astype(np.float32)
    rate = AUTO_LEARNING_RATE if isinstance(fm.learning_rate, str) else fm.learning_rate
    learn = partial(learn_interactions, entries, csr_arrays(queries), csr_arrays(items))
    n_entries = np.diff(queries.indptr).max() + (1 + n_negatives) * items.nnz / items.shape[0]
    # The mean of the later epochs has less of the sampling's noise than the last one.
    losses, total, first_averaged = [], np.zeros(entries.shape), fm.max_iter // 2
    for epoch in reporter.steps("pass", range(fm.max_iter), None):
        order, loss = shuffled(updates, seed, epoch), 0.0
        for block in blocks(len(order.rows), n_entries * entries.shape[1] / 8):
            asking, chosen, weights, _ = order.take(block)
            draws = pool, log_chances, n_negatives, rate, int(rng.integers(2**63))
            loss += learn(asking, chosen, weights, *draws)
        if not (np.isfinite(loss) and np.isfinite(entries).all()):
            raise ValueError("Training diverged. Lower learning_rate.")
        losses.append(loss / len(order.rows))
        if epoch >= first_averaged:
            total += entries
        if fm.verbose:
            print(f"pass {epoch + 1}: training loss {losses[-1]:.6g}")
    n_averaged = len(losses) - first_averaged  # none, if a callback stopped it early
    total = total / n_averaged if n_averaged > 0 else entries.astype(np.float64)
    return total.take([WEIGHT, *range(FACTORS, FACTORS + fm.n_factors)], axis=1), np.array(losses)


def _first_entries(fm: FMClassifier, used: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shape = len(used), FACTORS + fm.n_factors + -fm.n_factors % 8
    check_model_fits(32 * shape[0] * shape[1], len(used), fm.n_factors)
    entries = aligned_zeros(shape, np.float32)
    entries[:, [SQUARES, FACTOR_SQUARES]] = 1
    normals = rng.standard_normal((used.sum(), fm.n_factors), np.float32)
    entries[used, FACTORS : FACTORS + fm.n_factors] = fm.init_scale * normals
    return entries
