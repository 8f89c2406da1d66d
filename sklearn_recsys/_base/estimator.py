"""The base of every estimator: checked parameters, all-or-nothing calls and stored state."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._core.parameters import Accepts
from .._core.stored import FORMAT_VERSION, check_attributes, check_version
from .callbacks import CallbackSupportMixin, attributes_to_store
from .docs import PARAGRAPHS, documented
from .turns import guard_methods, reads, updates


class Estimator(CallbackSupportMixin, BaseEstimator):
    """What is learned lives in `_model`, an object with a `to_state` method."""

    _accepts: ClassVar[dict[str, Accepts]] = {}
    _all_accepts: ClassVar[dict[str, Accepts]]
    _paragraphs: ClassVar[dict[str, str]] = PARAGRAPHS
    _model: Any

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Each class lists in `_accepts` only the parameters that it adds or changes."""
        super().__init_subclass__(**kwargs)
        cls._all_accepts = {
            name: accepts
            for base in reversed(cls.__mro__)
            for name, accepts in vars(base).get("_accepts", {}).items()
        }
        fill = documented(cls._paragraphs)
        fill(cls)
        for item in vars(cls).values():
            while item is not None:  # through wrappers, such as that of `available_if`
                if inspect.isfunction(item):
                    fill(item)
                item = getattr(item, "__wrapped__", None)
        if cls.__module__.startswith("sklearn_recsys."):  # a user's methods may do anything
            guard_methods(cls)

    def _check_parameters(self) -> None:
        for name, accepts in self._all_accepts.items():
            accepts.check(name, getattr(self, name))

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Put every attribute back if the block fails. Changes made in place are not undone."""
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") or name == "_model"]:
            delattr(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @property
    def _fitted_model(self) -> Any:
        self._check_fitted()
        return self._model

    def _load_model(self, state: dict[str, Any]) -> Any:
        """Rebuild `_model` from what its `to_state` gave, checking all that a kernel trusts."""
        raise NotImplementedError

    def _upgrade(self, state: dict[str, Any]) -> dict[str, Any]:
        """Convert the state of an older format, for an estimator whose format has changed."""
        return state

    @reads
    def __getstate__(self) -> dict[str, Any]:
        attributes = attributes_to_store(self, self.__sklearn_is_fitted__())
        model = attributes.pop("_model", None)
        return {
            "format_version": FORMAT_VERSION,
            "attributes": attributes,
            "model": None if model is None else model.to_state(),
        }

    @updates
    def __setstate__(self, state: dict[str, Any]) -> None:
        name = type(self).__name__
        check_version(state.get("format_version"), name)
        with self._all_or_nothing():
            try:
                state = self._upgrade(state)
                self.__dict__.update(state["attributes"])
                if state["model"] is not None:
                    check_attributes(vars(self))
                    self._model = self._load_model(state["model"])
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                fault = f"{error} is missing" if isinstance(error, KeyError) else error
                raise ValueError(
                    f"This stored {name} is damaged: {fault}. Restore the file, or fit again."
                ) from error
