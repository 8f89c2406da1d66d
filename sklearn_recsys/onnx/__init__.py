"""Export to ONNX. Importing this package also registers the estimators with skl2onnx."""

try:
    import onnx as _onnx  # noqa: F401
    import skl2onnx as _skl2onnx  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"sklearn_recsys.onnx needs onnx and skl2onnx ({error}). Install them with "
        '`pip install "sklearn-recsys[onnx]"`.'
    ) from error

from ._export import to_onnx
from ._inputs import to_inputs
from ._registration import register as _register

__all__ = ["to_inputs", "to_onnx"]

_register()
