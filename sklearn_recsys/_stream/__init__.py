"""One call that trains a model on a stream of batches."""

from .fit import fit_stream

__all__ = ["fit_stream"]
