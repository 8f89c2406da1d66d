from ._rule import Rule

class Fading(Rule):
    def __init__(self, inner: Rule, decay: float) -> None: ...

class Fixed(Rule):
    def __init__(self) -> None: ...
