from ._interactions import Interactions

class FieldPairs(Interactions):
    def __init__(self, n_factors: int, n_padded_fields: int, n_outputs: int) -> None: ...
