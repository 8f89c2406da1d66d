"""Training and prediction on Dask collections, for data that outgrows one machine."""

try:
    import dask.array  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        'sklearn_recsys.dask needs Dask. Install it with: pip install "sklearn-recsys[dask]"'
    ) from error

from ._fit import fit
from ._predict import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
