"""Readers that stream text files into `partial_fit`."""

from ._svmlight import iter_svmlight
from ._vw import iter_vw

__all__ = ["iter_svmlight", "iter_vw"]
