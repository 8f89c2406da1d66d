# This folder must have no __init__.py, which would make it hide the `onnx` package.
import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from sklearn_recsys.onnx import to_inputs, to_onnx


@pytest.fixture
def run():
    """The outputs of a valid ONNX model, under onnxruntime."""

    def run(exported, inputs):
        onnx.checker.check_model(exported, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(
            exported.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        return session.run(None, inputs)

    return run


@pytest.fixture
def check(run):
    """Assert that an export predicts as the model does, well within the promised 1e-6."""

    def check(model, X, exported=None, inputs=None, atol=1e-9):
        exported = exported or to_onnx(model, X)
        outputs = run(exported, inputs or to_inputs(exported, X))
        expected = model.predict(X)
        if is_classifier(model):
            assert_array_equal(outputs[0], expected)
        expected = model.predict_proba(X) if is_classifier(model) else expected[:, None]
        assert np.isfinite(expected).all()
        assert outputs[-1].shape == expected.shape
        assert_allclose(outputs[-1], expected, rtol=0, atol=atol)
        return exported

    return check
