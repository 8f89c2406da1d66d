"""
Recommend films
===============

Pass a MovieLens-100K folder, or nothing to download it.
"""

import sys

import pandas as pd

from sklearn_recsys import FMRegressor, Recommender
from sklearn_recsys.datasets import fetch_movielens

data = fetch_movielens(folder=sys.argv[1] if sys.argv[1:] else None)
ratings, titles = data.ratings, data.films.set_index("item")["title"]

model = Recommender(FMRegressor(), user="user", item="item", item_features=data.films)
model.fit(ratings[["user", "item"]], ratings["rating"])
print("For user 196:", *titles[model.recommend([196], k=5, min_support=20)[0]], sep="\n  ")
print(f"Like {titles[50]}:", *titles[model.similar_items([50], k=5, min_support=20)[0]], sep="\n  ")

model.fold_in_users(pd.DataFrame({"user": "me", "item": [1, 50, 56]}), [5, 5, 1])  # no refit
print("For me:", *titles[model.recommend(["me"], k=5, min_support=20)[0]], sep="\n  ")
