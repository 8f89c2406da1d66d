"""A synthetic purchase log, for examples of top-k lists."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._core import parameters as accepts

N_AISLES, ITEMS_PER_AISLE, N_DAYS = 20, 25, 360


def make_purchases(n_samples: int = 15_000, *, random_state: Any = None) -> tuple[Any, Any]:
    """Return a year of purchases, and the catalogue of the shop. It needs pandas.

    Each user mostly buys from two aisles, and each item sells best in a season of its own.

    Parameters
    ----------
    n_samples : int, default=15000
        The number of purchases. There is a user for every 15 of them.
    random_state : int, RandomState or None, default=None
        The seed.

    Returns
    -------
    purchases : pandas.DataFrame
        The columns "user", "item" and "date", in the order of the dates.
    catalogue : pandas.DataFrame
        The columns "item" and "aisle".

    Examples
    --------
    >>> from sklearn_recsys.datasets import make_purchases
    >>> purchases, catalogue = make_purchases(100, random_state=0)
    >>> purchases.shape, catalogue.shape
    ((100, 3), (500, 2))
    """
    import pandas as pd

    accepts.integer(1).check("n_samples", n_samples)
    rng = check_random_state(random_state)
    n_users, shape = 1 + n_samples // 15, (N_AISLES, ITEMS_PER_AISLE)
    users, days = rng.randint(n_users, size=n_samples), np.sort(rng.randint(N_DAYS, size=n_samples))
    aisles = rng.randint(N_AISLES, size=(n_users, 2))[users, rng.randint(2, size=n_samples)]
    aisles = np.where(rng.rand(n_samples) < 0.2, rng.randint(N_AISLES, size=n_samples), aisles)
    appeal, season = rng.normal(size=shape)[aisles], rng.rand(*shape)[aisles]
    appeal += 1.5 * np.cos(2 * np.pi * (days[:, None] / N_DAYS - season))
    items = aisles * ITEMS_PER_AISLE + (appeal + rng.gumbel(size=appeal.shape)).argmax(axis=1)
    dates, codes = np.datetime64("2024-01-01") + days, np.arange(N_AISLES * ITEMS_PER_AISLE)
    return (
        pd.DataFrame({"user": users, "item": items, "date": dates}),
        pd.DataFrame({"item": codes, "aisle": [f"aisle {i}" for i in codes // ITEMS_PER_AISLE]}),
    )
