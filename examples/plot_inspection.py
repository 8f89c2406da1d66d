"""
What a model relies on
======================

The columns that move a booster's scores most, and its loss round by round.
"""

import matplotlib.pyplot as plt

from sklearn_recsys import SecondOrderBoosting
from sklearn_recsys.datasets import make_clicks
from sklearn_recsys.inspection import plot_importances, plot_loss_history

log, clicked = make_clicks(20_000, as_frame=True, random_state=0)
model = SecondOrderBoosting().fit(log, clicked)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
plot_importances(model, log[:1000], ax=left)
plot_loss_history(model, ax=right)
plt.show()
