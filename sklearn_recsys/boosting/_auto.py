"""Parameters whose default is "auto", and that programs may still compute with.

`model.n_estimators += 10` is the usual way to go on with a warm start. So in arithmetic, "auto"
stands for the parameter's classic value.
"""

import operator
from collections.abc import Callable
from typing import Any

from .._core.warn import warn
from ._resolved import ResolvedParams


class _Auto(str):
    """`chosen` is what a fit took in place of the classic value, if it did."""

    parameter: "AutoParameter"
    chosen: Any = None

    @property
    def classic(self) -> Any:
        name = self.parameter.name
        classic = ResolvedParams._field_defaults[name]
        if self.chosen is not None:
            warn(
                f'In arithmetic, {name}="auto" stands for {classic}, but the fit chose '
                f"{self.chosen}. Read that from auto_params_[{name!r}]."
            )
        return classic

    def __deepcopy__(self, memo: Any) -> "_Auto":
        return self.parameter.auto  # `clone` demands the very object that it passed

    def __reduce__(self) -> tuple[Any, ...]:
        return str, ("auto",)

    def __index__(self) -> int:
        return operator.index(self.classic)

    def __float__(self) -> float:
        return float(self.classic)


def _delegated(name: str) -> Callable[[_Auto, Any], Any]:
    def method(self: _Auto, other: Any) -> Any:
        if isinstance(other, str):
            return getattr(str, name, lambda *_: NotImplemented)(self, other)
        return getattr(self.classic if isinstance(other, int) else float(self), name)(other)

    return method


_ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "pow"]
for _name in [*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), "lt", "le", "gt", "ge"]:
    setattr(_Auto, f"__{_name}__", _delegated(f"__{_name}__"))


class AutoParameter:
    """A dataclass field that stores "auto" as plain text, and hands it out as an `_Auto`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.auto = name, _Auto("auto")
        self.auto.parameter = self

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None:
            return "auto"
        value = vars(estimator).get(self.name, "auto")
        if not (type(value) is str and value == "auto"):
            return value
        chosen = vars(estimator).get("auto_params_", {}).get(self.name)
        if chosen in (None, ResolvedParams._field_defaults[self.name]):
            return self.auto
        auto = _Auto("auto")
        auto.parameter, auto.chosen = self, chosen
        return auto

    def __set__(self, estimator: Any, value: Any) -> None:
        vars(estimator)[self.name] = "auto" if isinstance(value, _Auto) else value
