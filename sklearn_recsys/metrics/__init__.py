"""The measures of click models and rankings that scikit-learn lacks, and their scorers."""

from ._clicks import calibration_ratio, normalized_entropy
from ._ranking import group_auc, map_at_k, ndcg_at_k, recall_at_k
from ._scorers import get_scorer, get_top_k_scorer, top_k_report

__all__ = [
    "calibration_ratio",
    "get_scorer",
    "get_top_k_scorer",
    "group_auc",
    "map_at_k",
    "ndcg_at_k",
    "normalized_entropy",
    "recall_at_k",
    "top_k_report",
]
