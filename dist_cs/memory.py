"""How much memory this process may use, and the return of what it no longer does."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


def memory_limit(root: Path = Path("/")) -> int:
    """In bytes: the machine's memory, or the limit of a control group around this process if that is less."""
    limit: int = psutil.virtual_memory().total
    for file in _limit_files(root):
        with suppress(OSError, ValueError):  # this group is not mounted, or its limit is "max"
            limit = min(limit, int(file.read_text()))
    return limit


def release_freed_memory() -> None:
    """Hand back what glibc keeps for the threads that freed it, and which other threads or arrays cannot use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _limit_files(root: Path) -> Iterator[Path]:
    """A group is bound by every group above it. A container often sees its own group as the top one."""
    mount, groups = root / "sys/fs/cgroup", ["0::/", "0:memory:/"]
    with suppress(OSError):  # only Linux has this file
        groups += (root / "proc/self/cgroup").read_text().splitlines()
    for line in groups:
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:  # version 2
                yield mount / level / "memory.max"
            elif "memory" in controllers.split(","):
                yield mount / "memory" / level / "memory.limit_in_bytes"
