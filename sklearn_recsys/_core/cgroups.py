"""The limits that Linux's control groups put on this process, as in a container or a batch job."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

MEMBERSHIPS, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@cache
def cpu_limit() -> float:
    """In cores, or infinity."""
    quotas = _settings("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min((quota / period for quota, period in quotas), default=math.inf)


@cache
def memory_limit() -> float:
    """In bytes, or infinity."""
    limits = _settings("memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min((limit for (limit,) in limits), default=math.inf)


def _settings(controller: str, files_v2: list[str], files_v1: list[str]) -> Iterator[list[int]]:
    """The numbers in those files, for each group that sets a limit.

    A group is bound by all above it. A container sees its own at the top of the mount.
    """
    for line in _read(MEMBERSHIPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount, files = (MOUNT / controller, files_v1) if controllers else (MOUNT, files_v2)
        group = PurePosixPath(path.lstrip("/"))
        for folder in group, *group.parents:
            words = " ".join(_read(mount / folder / name) for name in files).split()
            if words and all(map(str.isdigit, words)):  # no limit is "max" or -1
                yield [int(word) for word in words]


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
