"""Export to ONNX. Importing this package also registers the estimators with skl2onnx."""

from .._core.warn import warn as _warn

try:
    import onnx as _onnx  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"sklearn_recsys.onnx needs onnx ({error}). Install it with "
        '`pip install "sklearn-recsys[onnx]"`.'
    ) from error

from ._export import to_onnx
from ._inputs import to_inputs

__all__ = ["to_inputs", "to_onnx"]

try:
    from ._registration import register as _register
except ImportError as error:  # skl2onnx imports scikit-learn's internals, and lags behind them
    _warn(
        f"skl2onnx cannot be imported ({error}). to_onnx works without it. To convert Pipelines, "
        "install releases of skl2onnx and scikit-learn that fit each other."
    )
else:
    _register()
