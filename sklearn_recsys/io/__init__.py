"""Readers that stream text files into `partial_fit`."""

from ._svmlight import iter_svmlight

__all__ = ["iter_svmlight"]
