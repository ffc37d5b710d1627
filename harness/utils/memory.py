"""The memory limit of this process and its children."""

import ctypes
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil


@cache
def get_memory_limit() -> int:
    """Return the physical memory in bytes, or the lower limit of a container or batch job."""
    return min([psutil.virtual_memory().total, *read_cgroup_limits()])


def get_available_memory() -> int:
    """Return the bytes of memory that are not in use, up to `get_memory_limit()`."""
    return min(psutil.virtual_memory().available, get_memory_limit())


def release_freed_memory() -> None:
    """Return the unused memory of Arrow's and the C library's allocators to the system."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    with suppress(AttributeError, OSError, TypeError):  # Only glibc has malloc_trim.
        ctypes.CDLL(None).malloc_trim(0)


def read_cgroup_limits(root: Path = Path("/")) -> list[int]:
    """Read the memory limits of this process's cgroup (v1 or v2) and its parents under `root`."""
    limits = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            file_name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = Path(name.lstrip("/"))
            for directory in (group, *group.parents):
                with suppress(OSError, ValueError):  # The cgroup is absent or unlimited.
                    path = root / "sys/fs/cgroup" / controllers / directory / file_name
                    limits.append(int(path.read_text()))
    return limits
