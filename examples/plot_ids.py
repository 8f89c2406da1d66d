"""
Boosting on columns of ids
==========================

Trees that split thousands of ids into sets fit the noise. At its defaults, the booster sees such
columns through out-of-fold target encoding, and its held-out loss keeps falling.
"""

import matplotlib.pyplot as plt

from sklearn_recsys import SecondOrderBoosting
from sklearn_recsys.datasets import make_clicks

log, clicked = make_clicks(30_000, as_frame=True, random_state=0)

figure, axes = plt.subplots(layout="constrained")
for name, statistics in [("sets of ids", False), ("target encoding", True)]:
    model = SecondOrderBoosting(target_statistics=statistics).fit(log, clicked)
    axes.plot(model.validation_loss_, label=name)
axes.set(xlabel="round", ylabel="held-out log loss", title="Synthetic clicks")
axes.legend()
plt.show()
