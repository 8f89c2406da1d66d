"""The walk through a Pipeline."""

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from sklearn_recsys import FieldHasher, FTRLClassifier
from sklearn_recsys._base.pipelines import steps_of


def test_nested_steps_come_in_order_and_thaw_only_on_request():
    hasher, model = FieldHasher(), FTRLClassifier()
    frozen = FrozenEstimator(hasher)
    pipeline = make_pipeline(make_pipeline(frozen, "passthrough"), None, make_pipeline(model))
    assert steps_of(pipeline) == [frozen, model]
    assert steps_of(pipeline, thaw=True) == [hasher, model]
    assert steps_of(model) == [model]
