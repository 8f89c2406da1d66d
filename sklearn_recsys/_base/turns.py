"""Threads take turns with an estimator, so that none sees it half changed.

Kernels run without the GIL and trust their arrays, so that could crash the process. A call waits
for the earlier calls that it conflicts with, and so neither readers nor writers can starve.
Nothing is kept on the estimator, and a call that is alone in the process waits for nothing.
"""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from threading import Event, Lock, get_ident
from typing import Any, TypeVar, cast

from .pipelines import steps_of

F = TypeVar("F", bound=Callable[..., Any])


class Refit:
    """A fit builds a new model. Meanwhile, a stand-in with the old attributes answers readers."""

    def __init__(self) -> None:
        self.stand_in: Any = None
        self.has_begun = Event()


# The calls under way, in order of arrival, by a lock that each holds until it ends. Each has the id
# of its estimator, its thread, and whether it writes. Single operations on a dict are atomic.
_calls: dict[Any, tuple[int, int, bool | Refit]] = {}


def _forget_other_threads() -> None:
    """A forked child would wait for ever for the calls of threads that it does not have."""
    for lock, (_, thread, _) in _calls.copy().items():
        if thread != get_ident():
            del _calls[lock]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


def _await_turn(own: Any, estimator: Any, writes: bool | Refit, takes_stand_in: bool) -> Any:
    """Return the object to work on."""
    earlier = []
    for lock, (key, thread, other) in _calls.copy().items():
        if lock is own:
            break
        if key == id(estimator) and lock.locked():  # Ctrl-C can leave an ended call listed
            if thread == get_ident():  # this call is part of that one
                del _calls[own]
                return estimator
            earlier.append((lock, other))
    fits = []
    for lock, other in earlier:
        if takes_stand_in and isinstance(other, Refit):
            other.has_begun.wait()
            fits.append((lock, other.stand_in))
        elif writes or other:
            with lock:
                pass
    running = (old for lock, old in fits if old is not None and lock in _calls)
    return next(running, estimator)


def _in_turn(method: F, writes: bool) -> F:
    @wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        lock = Lock()
        with lock:
            try:
                _calls[lock] = id(self), get_ident(), writes
                if len(_calls) > 1:
                    self = _await_turn(lock, self, writes, not writes)
                return method(self, *args, **kwargs)
            finally:
                _calls.pop(lock, None)

    guarded = cast(F, call)
    return method if method.__code__ is guarded.__code__ else guarded


def reads(method: F) -> F:
    """Any number of threads may run such methods at once."""
    return _in_turn(method, False)


def updates(method: F) -> F:
    """For a method that changes the model in place. All other calls wait for it."""
    return _in_turn(method, True)


def refits(method: F) -> F:
    """For a method that rebinds attributes, and changes nothing that they held."""

    @wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        lock, refit = Lock(), Refit()
        with lock:
            try:
                _calls[lock] = id(self), get_ident(), refit
                _await_turn(lock, self, refit, False)
                stand_in = object.__new__(type(self))
                vars(stand_in).update(vars(self))
                refit.stand_in = stand_in
                refit.has_begun.set()
                return method(self, *args, **kwargs)
            finally:
                _calls.pop(lock, None)
                refit.has_begun.set()

    return cast(F, call)


def inspects(function: F) -> F:
    """For a function that reads an estimator, or the one that ends a Pipeline. It awaits a fit."""

    @wraps(function)
    def call(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        lock, model = Lock(), steps_of(estimator, thaw=True)[-1]
        with lock:
            try:
                _calls[lock] = id(model), get_ident(), False
                _await_turn(lock, model, False, False)
                return function(estimator, *args, **kwargs)
            finally:
                _calls.pop(lock, None)

    return cast(F, call)


def guard_methods(cls: type) -> None:
    """Make the public methods and properties that a class defines take turns, by their names."""
    for name, item in list(vars(cls).items()):
        if name.startswith(("_", "set_")):
            continue
        if isinstance(item, property) and item.fget:
            setattr(cls, name, item.getter(reads(item.fget)))
        elif inspect.isfunction(item):
            is_update = name.startswith(("partial_fit", "fold_in"))
            guard = refits if name.startswith("fit") else updates if is_update else reads
            setattr(cls, name, guard(item))
