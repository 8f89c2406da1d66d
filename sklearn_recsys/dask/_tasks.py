"""Dask tasks that are cheap to build, and that a scheduler can read without this package.

`dask.delayed` gives every task a graph of its own, which takes time in the square of the
partitions. Here a task only points at its inputs, and one graph is collected when it is needed.
A scheduler unpickles the graphs that it gets, so our functions and their arguments travel as bytes.
"""

import io
import operator
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import cloudpickle
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof
from dask.task_spec import Task, TaskRef
from distributed import Client, Future, wait

from .._data.dataset import Dataset

FAN_IN = 8

# Dask spills by these sizes, and cannot see into a dataclass.
sizeof.register(Dataset, lambda data: sum(map(sizeof, vars(data).values())))


@dataclass(frozen=True, eq=False, repr=False)
class Lazy:
    """A value on the cluster. With those of its `inputs`, `graph` has all tasks that it needs."""

    key: Any
    graph: Mapping[Any, Any]
    inputs: Sequence["Lazy"] = ()

    @classmethod
    def of_future(cls, future: Future) -> "Lazy":
        return cls(future.key, {future.key: future})


def _run(call: bytes, *inputs: Any) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(call))
    unpickler.persistent_load = inputs.__getitem__  # type: ignore[method-assign]
    function, args = unpickler.load()
    return function(*args)


class _Pickler(cloudpickle.Pickler):
    """Leaves out lazy values, and lists them."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.inputs: list[Lazy] = []

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is not Lazy:
            return None
        self.inputs.append(value)
        return len(self.inputs) - 1


def new_key(name: str) -> str:
    return f"{name.strip('_')}-{uuid4().hex}"


def lazy(function: Callable[..., Any], *args: Any, key: Any = None) -> Lazy:
    """`function(*args)`, where each `Lazy` within the arguments stands for its value."""
    key, pickler = key or new_key(function.__name__), _Pickler(call := io.BytesIO())
    pickler.dump((function, args))
    run = Task(None, pickle.loads, pickle.dumps(_run))
    inputs = [TaskRef(value.key) for value in pickler.inputs]
    task = Task(key, operator.call, run, call.getvalue(), *inputs)
    return Lazy(key, {key: task}, pickler.inputs)


def shared(value: Any) -> Lazy:
    """One copy for all tasks, of the value as it is now."""
    key = new_key(type(value).__name__)
    return Lazy(key, {key: Task(key, pickle.loads, cloudpickle.dumps(value))})


def reduced(
    combine: Callable[..., Any], parts: Sequence[Lazy], *args: Any, fan_in: int = FAN_IN
) -> Lazy:
    """Combine lists of parts in a tree, so that no task holds them all. The order is fixed."""
    while True:
        starts = range(0, len(parts), fan_in)
        parts = [lazy(combine, list(parts[i : i + fan_in]), *args) for i in starts]
        if len(parts) == 1:
            return parts[0]


def graph_of(values: Sequence[Lazy], name: str) -> HighLevelGraph:
    """The layer `name` has our own tasks. Those of the user's collections keep their layers."""
    own: dict[Any, Any] = {}
    collections: dict[int, Any] = {}
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if isinstance(value.graph, HighLevelGraph):
            collections[id(value.graph)] = value.graph
        elif value.key not in own:
            own.update(value.graph)
            waiting.extend(value.inputs)
    given = HighLevelGraph.merge(*collections.values())
    layers, dependencies = {**given.layers, name: own}, {name: set(given.layers)}
    return HighLevelGraph(layers, {**given.dependencies, **dependencies})


def submit(client: Client, values: Sequence[Lazy], **options: Any) -> list[Future]:
    keys = [value.key for value in values]
    return client.get(graph_of(values, new_key("fit")), keys, sync=False, **options)


def finished(client: Client, values: Sequence[Lazy]) -> list[Future]:
    """Leave the results on the workers, and raise any error."""
    futures = submit(client, values)
    with client.as_current():
        wait(futures)
    for future in futures:
        if future.status == "error":
            future.result()
    return futures


def persist(client: Client, *values: Lazy) -> list[Lazy]:
    """Dask keeps the results, on disk if need be, and recomputes those that a worker loses."""
    return [Lazy.of_future(future) for future in finished(client, values)]


def compute(client: Client, *values: Lazy) -> list[Any]:
    return client.gather(submit(client, values))
