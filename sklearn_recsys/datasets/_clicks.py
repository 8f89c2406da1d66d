"""A synthetic click log."""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from .._core import parameters as accepts

CARDINALITIES = {"user": 50_000, "ad": 2_000, "site": 500, "country": 40, "device": 4}


def make_clicks(
    n_samples: int = 10_000,
    *,
    as_frame: bool = False,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[Any, np.ndarray]:
    """Make a synthetic click log with strings, integer ids, counts, prices and missing values.

    Ids have long-tailed frequencies. The log-odds of a click add an effect for each id, smooth
    effects of the numbers, and an affinity between the ad and the site and between the ad and
    the device.

    Parameters
    ----------
    n_samples : int, default=10_000
        The number of impressions.
    as_frame : bool, default=False
        Whether to return a pandas frame in place of a list of dicts.
    random_state : int, RandomState or None, default=None
        Seeds both the effects and the rows. To get training and test rows, split one log.

    Returns
    -------
    log : list of dicts or DataFrame
        The fields are user, ad, site, country, device, hour, past_views and price.
    clicked : ndarray of shape (n_samples,)
        1 for a click, otherwise 0.

    Examples
    --------
    >>> from sklearn_recsys.datasets import make_clicks
    >>> log, clicked = make_clicks(1000, random_state=0)
    >>> list(log[0])
    ['user', 'ad', 'site', 'country', 'device', 'hour', 'past_views', 'price']
    """
    accepts.integer(1).check("n_samples", n_samples)
    rng = check_random_state(random_state)
    codes, tastes, log_odds = {}, {}, np.full(n_samples, -2.0)
    for name, size in CARDINALITIES.items():
        codes[name] = ((size + 1.0) ** rng.random(n_samples)).astype(np.int64) - 1
        effects = rng.normal(0, 0.8, size) * (rng.random(size) < 0.4)
        log_odds += effects[codes[name]] - effects[codes[name]].mean()
        tastes[name] = rng.normal(0, 0.5, (size, 4))[codes[name]]
    log_odds += (tastes["ad"] * (tastes["site"] + tastes["device"])).sum(axis=1)
    hour = rng.randint(24, size=n_samples)
    past_views = np.floor(rng.lognormal(1, 1.5, n_samples))
    price = rng.lognormal(0, 1, n_samples).round(2) + 0.01
    log_odds += 0.3 * np.sin(hour * np.pi / 12) + 0.3 * np.log1p(past_views) - 0.3 * np.log(price)
    clicked = (rng.random(n_samples) < expit(log_odds)).astype(np.int64)

    def labelled(name: str) -> np.ndarray:
        return np.array([f"{name}-{i}" for i in range(CARDINALITIES[name])], object)[codes[name]]

    columns = {name: labelled(name) for name in CARDINALITIES}
    columns |= {"ad": 100_000 + codes["ad"], "hour": hour, "past_views": past_views, "price": price}
    columns["country"][rng.random(n_samples) < 0.1] = None
    past_views[rng.random(n_samples) < 0.2] = np.nan
    if as_frame:
        import pandas as pd

        return pd.DataFrame(columns), clicked
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows], clicked
