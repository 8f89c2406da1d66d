"""Actors that keep the rows on the workers, and answer as one.

A task's trip through the scheduler takes tens of milliseconds, and a tree needs several. So actors
call each other directly, through a handler on their workers. They form a tree, in which each adds
its children's answers to its own. The root also hosts the coordinator, which grows the trees, so
the client sees only finished ones.
"""

import asyncio
import pickle
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent import futures as threads
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, Future, Worker, as_completed, get_worker, secede

from .._core.heap import release_freed_memory
from ._tasks import Lazy, finished, lazy, new_key, submit

FAN_OUT = 4
SECONDS_BETWEEN_CHECKS = 1.0
SECONDS_FOR_A_RESTART = 20.0
SLACK = 1.05  # how far past an even load a worker may go, to keep rows that it has already


class WorkerLostError(RuntimeError):
    pass


class Place(NamedTuple):
    address: str  # of the worker
    name: str  # of the actor


@dataclass(frozen=True)
class Request:
    """Calls by name. The answers to the last one are combined."""

    calls: list[tuple[str, tuple[Any, ...]]]
    combine: Callable[[Any, Any], Any] = np.add

    def run_on(self, target: Any) -> Any:
        return [getattr(target, name)(*args) for name, args in self.calls][-1]


class AllShards:
    """All shards, as the coordinator sees them."""

    def __init__(self, send: Callable[[Request], Any]) -> None:
        self._send = send
        self._waiting: list[tuple[str, tuple[Any, ...]]] = []

    def broadcast(self, name: str, *args: Any) -> None:
        """The call travels with the next `reduce`, which saves a trip."""
        self._waiting.append((name, args))

    def reduce(self, name: str, *args: Any, op: Callable[[Any, Any], Any] = np.add) -> Any:
        calls, self._waiting = [*self._waiting, (name, args)], []
        return self._send(Request(calls, op))


class Actor:
    """Its methods are coroutines on the worker's loop, and hand their work to threads."""

    def __init__(self, worker: Worker, shard: Any) -> None:
        self._worker, self._shard, self._coordinator = worker, shard, None
        self._children: list[Place] | None = None
        self._open: set[Any] = set()
        self.has_left = threading.Event()

    async def receive(self, method: str, *args: Any) -> Any:
        if self._children is None and method != "join":
            raise WorkerLostError("A worker has started anew.")
        self._open.add(task := asyncio.current_task())
        try:
            return await getattr(self, method)(*args)
        except asyncio.CancelledError:
            raise WorkerLostError("The fit was abandoned.") from None
        finally:
            self._open.discard(task)

    async def join(self, children: list[Place]) -> None:
        self._children = children
        release_freed_memory()  # that of the pieces, which would count against the worker's limit

    async def answer(self, request: Request) -> Any:
        answer, *replies = await asyncio.gather(
            asyncio.to_thread(request.run_on, self._shard),
            *(
                self._ask(child, pickle.dumps(("answer", request)))
                for child in self._children or ()
            ),
        )
        for reply in replies:
            answer = await asyncio.to_thread(_combined, request, answer, reply)
        return answer

    async def _ask(self, child: Place, message: bytes) -> bytes:
        try:
            return await self._worker.rpc(child.address).recsys(actor=child.name, message=message)
        except OSError as error:
            raise WorkerLostError(f"A worker could not be reached: {error}.") from error

    async def coordinate(self, make_coordinator: Callable[..., Any]) -> None:
        loop = asyncio.get_running_loop()

        def send(request: Request) -> Any:
            return asyncio.run_coroutine_threadsafe(self.receive("answer", request), loop).result()

        self._coordinator = make_coordinator(AllShards(send), self._shard)

    async def call(self, request: Request) -> Any:
        return await asyncio.to_thread(request.run_on, self._coordinator)

    def leave(self) -> None:
        """Free the rows, and stop waiting for a worker that may be dead."""
        self._shard = self._coordinator = self._children = None
        self.has_left.set()
        for task in self._open:
            task.cancel()


_ACTORS: dict[Place, Actor] = {}  # of this process, which may have several workers


class Lease:
    """Dask holds it as it would an actor. So the actor leaves once no client wants it any more."""

    def __init__(self, name: str, make_shard: Callable[..., Any], pieces: list[Any]) -> None:
        worker = get_worker()
        place = Place(worker.address, name)
        _ACTORS[place] = Actor(worker, make_shard(pieces))
        worker.handlers["recsys"] = lambda actor, message: _deliver(worker, actor, message)
        weakref.finalize(self, _dismiss, worker, place).atexit = False


def _dismiss(worker: Worker, place: Place) -> None:
    worker.loop.add_callback(_ACTORS.pop(place).leave)


def _stay_busy(place: Place) -> None:
    """The scheduler sees no calls between actors, and would retire their workers as idle."""
    secede()  # other tasks may have its thread
    if actor := _ACTORS.get(place):
        actor.has_left.wait()


async def _deliver(dask_worker: Worker, name: str, message: bytes) -> bytes:
    """The reply holds the result of a call, or its error."""
    try:
        if (actor := _ACTORS.get(Place(dask_worker.address, name))) is None:
            raise WorkerLostError(f"The worker at {dask_worker.address} has lost its rows.")
        result = await actor.receive(*pickle.loads(message))
    except Exception as error:
        result = error
    return await asyncio.to_thread(pickle.dumps, result)


def _opened(reply: bytes) -> Any:
    if isinstance(result := pickle.loads(reply), Exception):
        raise result
    return result


def _combined(request: Request, answer: Any, reply: bytes) -> Any:
    return request.combine(answer, _opened(reply))


async def _from_client(name: str, message: bytes, dask_worker: Worker) -> bytes:
    return await _deliver(dask_worker, name, message)


class ActorTree:
    """The client's handle. Any call raises `WorkerLostError` once an actor has gone."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._leases: list[Future] = []
        self._busy: list[Future] = []
        self.places: list[Place] = []
        self._n_workers = 1

    def start(
        self,
        pieces: Sequence[Lazy],
        sizes: Sequence[int],
        make_shard: Callable[..., Any],
        make_coordinator: Callable[..., Any],
    ) -> None:
        """Deal out the pieces by size, and call `make_shard(pieces)` on each worker."""
        self._lease(pieces, sizes, make_shard)
        places = {}
        for lease in as_completed(self._leases, loop=self._client.loop):
            if lease.status == "error":
                lease.result()
            for address in self._client.who_has([lease])[lease.key]:
                places[lease.key] = place = Place(address, str(lease.key))
                self._busy += submit(self._client, [lazy(_stay_busy, place)], workers=[address])
        if len(places) < len(self._leases):
            raise WorkerLostError("A worker was lost as it took its rows.")
        self.places = [places[lease.key] for lease in self._leases]
        for index in range(len(self.places)):
            self._call(index, "join", self.places[FAN_OUT * index + 1 :][:FAN_OUT])
        self._call(0, "coordinate", make_coordinator)

    def _lease(
        self, pieces: Sequence[Lazy], sizes: Sequence[int], make_shard: Callable[..., Any]
    ) -> None:
        client = self._client
        futures = finished(client, pieces)
        with suppress(TimeoutError):  # fewer workers than last time may not have the memory
            client.wait_for_workers(self._n_workers, SECONDS_FOR_A_RESTART)
        client.wait_for_workers(1)
        homes = client.who_has(futures)
        hands = _deal(sizes, [homes[future.key] for future in futures], sorted(client.nthreads()))
        self._n_workers = len(hands)
        for address, hand in hands.items():
            name, own = new_key("shard"), [Lazy.of_future(futures[index]) for index in hand]
            lease = lazy(Lease, name, make_shard, own, key=name)
            options = {"workers": [address], "allow_other_workers": True}
            self._leases += submit(client, [lease], actors=True, **options)

    def call(self, name: str, *args: Any) -> Any:
        return self._call(0, "call", Request([(name, args)]))

    def _call(self, index: int, method: str, argument: Any) -> Any:
        client: Any = self._client
        address, name = self.places[index]

        async def send() -> bytes:
            message = pickle.dumps((method, argument))
            return (await client.run(_from_client, name, message, workers=[address]))[address]

        reply = asyncio.run_coroutine_threadsafe(send(), client.loop.asyncio_loop)
        try:
            while not threads.wait([reply], SECONDS_BETWEEN_CHECKS).done:
                self._check()
            return _opened(reply.result())
        except OSError as error:
            raise WorkerLostError(f"A worker could not be reached: {error}.") from error
        except Exception:  # a death shows as one of many errors
            self._check()
            raise
        finally:
            reply.cancel()

    def _check(self) -> None:
        holders = self._client.who_has(self._leases)
        for address, name in self.places:
            if address not in holders.get(name, ()):
                raise WorkerLostError(f"The worker at {address} was lost.")

    def close(self) -> None:
        self._client.cancel(self._leases + self._busy)
        self._leases, self._busy, self.places = [], [], []


def _deal(
    sizes: Sequence[int], places: list[Sequence[str]], workers: list[str]
) -> dict[str, list[int]]:
    """Even loads, with pieces kept where they are if possible. Every hand has some size."""
    loads = dict.fromkeys(workers, 0)
    hands: dict[str, list[int]] = {}
    most = SLACK * sum(sizes) / len(workers)
    homeless = []
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        homes = [w for w in places[index] if w in loads and loads[w] + sizes[index] <= most]
        if homes and sizes[index]:
            hands.setdefault(homes[0], []).append(index)
            loads[homes[0]] += sizes[index]
        else:
            homeless.append(index)
    for index in homeless:
        if sizes[index]:
            worker = min(loads, key=loads.__getitem__)
        else:
            worker = min(hands, key=lambda worker: len(hands[worker]))
        hands.setdefault(worker, []).append(index)
        loads[worker] += sizes[index]
    return {worker: sorted(hand) for worker, hand in hands.items()}
