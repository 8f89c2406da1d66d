"""scikit-learn's callbacks, such as its progress bar. They came in 1.9, and only this file knows.

A loop joins in two places, which do nothing when the estimator has no callbacks:

    with Reporter(self, X, y, sample_weight).task("fit", n_rounds) as reporter:
        for index in reporter.steps("round", range(n_rounds), lambda: model_so_far):
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Without `set_callbacks`, no estimator ever has any."""


_CALLBACKS = "_skl_callbacks"
_DURING_FIT = ("_callback_fit_ctx", "_parent_callback_ctx", "_skl_callbacks_to_teardown")


def attributes_to_store(estimator: Any, is_fitted: bool) -> dict[str, Any]:
    """An unfitted estimator keeps its callbacks: a parallel search pickles it to its workers."""
    dropped = (*_DURING_FIT, _CALLBACKS) if is_fitted else _DURING_FIT
    return {name: value for name, value in vars(estimator).items() if name not in dropped}


class Reporter:
    """Tells an estimator's callbacks how one fit goes. X and y are as the user gave them."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self._estimator = estimator
        self.was_stopped = False  # by a callback
        self._is_heard = hasattr(estimator, _CALLBACKS)
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        self._arguments = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        # The context of each task that has begun, and how to get a fitted estimator at its end.
        self._open: list[tuple[Any, Any]] = []

    @contextmanager
    def task(self, name: str, max_subtasks: int) -> Iterator[Self]:
        """A task that holds steps or other tasks. The outermost must leave the estimator fitted."""
        if not self._is_heard:
            yield self
            return
        depth = len(self._open)
        try:
            self._begin(name, max_subtasks, None if depth else {})
            yield self
            while len(self._open) > depth:  # a loop that breaks leaves its last step open
                self._end()
        finally:
            del self._open[depth:]  # the fit may go on after a task has failed
            if not depth:  # the teardown is public only as what this decorator does on return
                with_callbacks(lambda _: None)(self._estimator)

    def steps(
        self, name: str, indices: Iterable[int], model: Callable[[], Any] | None
    ) -> Iterator[int]:
        """Yield indices until a callback says stop. `model` gives a snapshot of `_model`."""
        for index in indices:
            if self._is_heard:
                self._begin(name, 0, (lambda: {"_model": model()}) if model else None)
            yield index
            if self._is_heard and self._end():
                self.was_stopped = True
                return

    def fit_inner(self, inner: Any, *arguments: Any, **metadata: Any) -> Any:
        """Fit another estimator within the open task, so that progress bars follow it."""
        if not self._is_heard:
            return inner.fit(*arguments, **metadata)
        context = self._open[-1][0].subcontext(task_name="inner fit")
        context.call_on_fit_task_begin(**self._arguments)
        with context.propagate_callback_context(inner):
            inner.fit(*arguments, **metadata)
        context.call_on_fit_task_end(**self._arguments)
        return inner

    def _begin(self, name: str, max_subtasks: int, fitted_attributes: Any) -> None:
        start = (
            self._open[-1][0].subcontext if self._open else self._estimator._init_callback_context
        )
        context = start(task_name=name, max_subtasks=max_subtasks)
        self._open.append((context, fitted_attributes))
        context.call_on_fit_task_begin(**self._arguments)

    def _end(self) -> bool:
        context, attributes = self._open.pop()
        return context.call_on_fit_task_end(**self._arguments, reconstruction_attributes=attributes)
