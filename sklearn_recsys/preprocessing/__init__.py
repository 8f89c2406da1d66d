"""From raw records to the matrices that the linear models take."""

from ._field_hasher import FieldHasher

__all__ = ["FieldHasher"]
