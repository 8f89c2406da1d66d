"""
From a purchase log to evaluated lists
======================================

The model learns from the past, and is judged on the last tenth of the log.
"""

import matplotlib.pyplot as plt
import pandas as pd

from sklearn_recsys import TwoStageRecommender
from sklearn_recsys.datasets import make_purchases
from sklearn_recsys.metrics import top_k_report
from sklearn_recsys.model_selection import TimeSplit

purchases, catalogue = make_purchases(6000, random_state=0)
past, future = (purchases.iloc[rows] for rows in next(TimeSplit("date").split(purchases)))

model = TwoStageRecommender(item_features=catalogue, random_state=0)
model.fit(past[["user", "item"]], time=past["date"])
print("For user 7:", model.recommend([7], k=5)[0])

report = pd.DataFrame(top_k_report(model, future[["user", "item"]], k=10))
print(report.round(3))
report.drop("popularity_bias").plot.barh(title="Lists of 10 items")
plt.show()
