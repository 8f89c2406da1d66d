"""Dask actors that keep the rows on the workers, and answer as one.

A task's trip through the scheduler takes tens of milliseconds, and a tree needs several. Actors
call each other directly. They form a tree, in which each adds its children' answers to its own.
The root also hosts the coordinator, which grows the trees, so the client sees only finished ones.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.delayed import Delayed
from distributed import Client, Future, wait

FAN_OUT = 4
SECONDS_BETWEEN_CHECKS = 1.0
SECONDS_TO_LEAVE = 0.5
SECONDS_FOR_A_RESTART = 20.0
SLACK = 1.05  # how far past an even load a worker may go, to keep rows that it has already


class WorkerLostError(RuntimeError):
    pass


def _aligned(value: Any) -> Any:
    """An array that has crossed the network lies at any address, which kernels cannot read."""
    if type(value) is tuple:
        return tuple(map(_aligned, value))
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value


@dataclass(frozen=True)
class Request:
    """Calls by name. The answers to the last one are combined."""

    calls: list[tuple[str, tuple[Any, ...]]]
    combine: Callable[[Any, Any], Any] = np.add

    def run_on(self, target: Any) -> Any:
        return [getattr(target, name)(*_aligned(args)) for name, args in self.calls][-1]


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
    """Its methods are coroutines: plain ones share one thread, where two fits could deadlock."""

    def __init__(self, make_shard: Callable[..., Any], *args: Any) -> None:
        self._shard = make_shard(*args)
        self._children: list[Any] = []
        self._coordinator = None
        self._open: set[Any] = set()

    async def join(self, children: list[Any]) -> None:
        self._children = children
        for actor in children:
            # On a worker, a handle would wait for ever on this future after a failed call.
            actor._future = None

    async def answer(self, request: Request) -> Any:
        self._open.add(task := asyncio.current_task())
        try:
            others = [actor.answer(request) for actor in self._children]
            answer = await asyncio.to_thread(request.run_on, self._shard)
            for other in others:
                answer = request.combine(answer, await other)
            return answer
        except asyncio.CancelledError:
            raise WorkerLostError("The fit was abandoned.") from None
        finally:
            self._open.discard(task)

    async def coordinate(self, make_coordinator: Callable[..., Any]) -> None:
        loop = asyncio.get_running_loop()
        shards = AllShards(
            lambda sent: asyncio.run_coroutine_threadsafe(self.answer(sent), loop).result()
        )
        self._coordinator = make_coordinator(shards, self._shard)

    async def call(self, request: Request) -> Any:
        return await asyncio.to_thread(request.run_on, self._coordinator)

    async def leave(self) -> None:
        """Free the rows now, and stop waiting for a worker that may be dead."""
        self._shard, self._coordinator, self._children = None, None, []
        for task in self._open:
            task.cancel()


class ActorTree:
    """The client's handle. Any call raises `WorkerLostError` once an actor has gone."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._futures: list[Future] = []
        self._actors: list[Any] = []
        self._addresses: list[str] = []
        self._n_workers = 1

    def start(
        self,
        pieces: Sequence[Delayed],
        sizes: Sequence[int],
        make_shard: Callable[..., Any],
        make_coordinator: Callable[..., Any],
    ) -> None:
        """Deal out the pieces by size, and call `make_shard(pieces)` on each worker."""
        client = self._client
        futures = client.compute(list(pieces))
        wait(futures)
        for future in futures:
            if future.status == "error":
                future.result()
        with suppress(TimeoutError):  # fewer workers than last time may not have the memory
            client.wait_for_workers(self._n_workers, SECONDS_FOR_A_RESTART)
        client.wait_for_workers(1)
        places = client.who_has(futures)
        hands = _deal(sizes, [places[future.key] for future in futures], sorted(client.nthreads()))
        self._futures = [
            client.submit(
                Actor,
                make_shard,
                [futures[index] for index in hand],
                actor=True,
                pure=False,
                workers=[address],
                allow_other_workers=True,
            )
            for address, hand in hands.items()
        ]
        self._n_workers = len(hands)
        del futures, future
        self._actors = actors = client.gather(self._futures)
        self._addresses = [actor._address for actor in actors]
        for index in range(len(actors)):
            self._call(index, "join", actors[FAN_OUT * index + 1 :][:FAN_OUT])
        self._call(0, "coordinate", make_coordinator)

    def call(self, name: str, *args: Any) -> Any:
        return _aligned(self._call(0, "call", Request([(name, args)])))

    def _call(self, index: int, name: str, argument: Any) -> Any:
        try:
            reply = getattr(self._actors[index], name)(argument)
            while not reply.done():
                with suppress(TimeoutError):
                    return reply.result(SECONDS_BETWEEN_CHECKS)
                self._check()
            return reply.result()
        except OSError as error:
            raise WorkerLostError(f"A worker could not be reached: {error}.") from error
        except Exception:  # a death shows as one of many errors
            self._check()
            raise

    def _check(self) -> None:
        places = self._client.who_has(self._futures)
        for future, address in zip(self._futures, self._addresses, strict=True):
            if address not in places.get(future.key, ()):
                raise WorkerLostError(f"The worker at {address} was lost.")

    def close(self) -> None:
        replies, deadline = [], time.monotonic() + SECONDS_TO_LEAVE
        for actor in self._actors:
            with suppress(RuntimeError):  # it is known to be dead
                replies.append(actor.leave())
        for reply in replies:
            with suppress(OSError):  # a timeout is one too
                reply.result(max(deadline - time.monotonic(), 1e-3))
        self._client.cancel(self._futures)
        self._futures, self._actors, self._addresses = [], [], []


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
