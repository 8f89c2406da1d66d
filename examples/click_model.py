"""
A click model on a raw log
==========================

Hashed ids and a booster's leaves feed one linear model. The log holds strings, integer ids, amounts
and gaps, and nothing is cleaned or encoded by hand.
"""

from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union

from sklearn_recsys import FieldHasher, FTRLClassifier, LeafEncoder
from sklearn_recsys.datasets import make_clicks
from sklearn_recsys.inspection import explain

log, clicked = make_clicks(200_000, as_frame=True, random_state=0)
past, new, past_clicked, new_clicked = train_test_split(log, clicked, shuffle=False)

model = make_pipeline(make_union(FieldHasher(), LeafEncoder()), FTRLClassifier())
model.fit(past, past_clicked)

chances = model.predict_proba(new)[:, 1]
print(f"log loss {log_loss(new_clicked, chances):.4f}")
print(f"AUC      {roc_auc_score(new_clicked, chances):.4f}")

print(f"\nThe first new impression has a chance of {chances[0]:.1%}. Its log-odds owe most to:")
for column, amount in explain(model, new[:1]).top(k=5):
    print(f"{amount:+.2f}  {column} = {new[column].iloc[0]}")
