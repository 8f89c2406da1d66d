"""The splitters, and the report on a recommender's lists."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sklearn_recsys import ItemNeighbors
from sklearn_recsys.metrics import top_k_report
from sklearn_recsys.model_selection import LeaveLastOut, TimeSplit

RNG = np.random.default_rng(0)
USERS = RNG.integers(60, size=400)
LOG = pd.DataFrame(
    {
        "user": [f"u{user}" for user in USERS],
        "item": USERS % 4 + 4 * RNG.geometric(0.2, 400),
        "day": pd.Timestamp("2020-01-01", tz="UTC")
        + pd.to_timedelta(RNG.integers(50, size=400), "D"),
    }
)


@pytest.mark.parametrize("time", ["day", 2, LOG["day"]], ids=["name", "position", "values"])
def test_a_time_split_trains_on_the_whole_past_and_nothing_else(time):
    splits = list(TimeSplit(time, test_size=0.2, n_splits=3).split(LOG))
    for train, test in splits:
        assert_array_equal(train, np.flatnonzero(LOG["day"] < LOG["day"][test].min()))
        assert abs(len(test) - 80) < 15
    assert [len(train) + len(test) for train, test in splits] == [
        len(splits[1][0]),
        len(splits[2][0]),
        400,
    ]
    with pytest.raises(ValueError, match="without training or test rows"):
        list(TimeSplit(time, test_size=0.5, n_splits=2).split(LOG))


def test_leave_last_out():
    train, test = next(LeaveLastOut("day", user="user", n_last=2).split(LOG))
    by_user = LOG.sort_values("day", kind="stable").groupby("user")
    assert_array_equal(test, by_user.tail(2).index.difference(by_user.head(1).index).sort_values())
    assert_array_equal(np.sort([*train, *test]), range(400))


def test_the_report_equals_a_count_by_hand():
    train, test = LOG[["user", "item"]][:300], LOG[["user", "item"]][300:]
    model, support = ItemNeighbors().fit(train), train["item"].value_counts().sort_index()
    seen = train.groupby("user")["item"].agg(set)
    wanted = {u: set(items) - seen.get(u, set()) for u, items in test.groupby("user")["item"]}
    wanted = {user: items for user, items in wanted.items() if items}
    popular = support.sort_values(ascending=False, kind="stable").index
    rivals = {
        "model": model.recommend(list(wanted), 5),
        "popularity": [[i for i in popular if i not in seen.get(u, ())][:5] for u in wanted],
    }
    usual = np.mean([support.get(item, 0) for items in wanted.values() for item in items])
    discounts, report = 1 / np.log2(np.arange(5) + 2), top_k_report(model, test, k=5)
    for name, lists in rivals.items():
        hits = np.array([np.isin(own, [*w]) for own, w in zip(lists, wanted.values(), strict=True)])
        sizes = np.array([len(items) for items in wanted.values()])
        expected = {
            "recall": np.mean(hits.sum(axis=1) / sizes),
            "ndcg": np.mean(hits @ discounts / discounts.cumsum()[sizes.clip(0, 5) - 1]),
            "coverage": len(np.unique(lists)) / len(support),
            "popularity_bias": support[np.ravel(lists)].mean() / usual,
        }
        assert report[name] == pytest.approx(expected)
