"""
Loss against the number of weights
==================================

One pass over a synthetic click log with a rising L1 penalty. Plain SGD keeps a weight for every
feature that it has seen. FOBOS, RDA and FTRL trade weights for loss.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import log_loss

from sklearn_recsys import FieldHasher, FOBOSClassifier, FTRLClassifier, RDAClassifier
from sklearn_recsys.datasets import make_clicks

N_TRAIN = 200_000
log, y = make_clicks(N_TRAIN + 100_000, as_frame=True, random_state=0)
X = FieldHasher().transform(log)

# FTRL sets l1 against a sum over all rows, the other two against a single row.
penalties = np.geomspace(0.1, 100, 13)
families = {
    "SGD": [FOBOSClassifier(schedule="constant")],
    "FOBOS": [FOBOSClassifier(l1=l1 / N_TRAIN) for l1 in penalties],
    "RDA": [RDAClassifier(l1=l1 / N_TRAIN) for l1 in penalties],
    "FTRL": [FTRLClassifier(l1=l1) for l1 in penalties],
}

figure, axes = plt.subplots(layout="constrained")
for name, models in families.items():
    for model in models:
        model.partial_fit(X[:N_TRAIN], y[:N_TRAIN], classes=[0, 1])
    sizes = [np.count_nonzero(model.coef_) for model in models]
    losses = [log_loss(y[N_TRAIN:], model.predict_proba(X[N_TRAIN:])) for model in models]
    axes.semilogx(sizes, losses, marker="o", label=name)
axes.set(xlabel="non-zero weights", ylabel="held-out log loss", title="One pass, synthetic clicks")
axes.legend()
plt.show()
