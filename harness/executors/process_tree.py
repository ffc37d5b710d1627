"""Tie the lifetime of a process to that of its parent, and of its descendants to its own."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

import psutil

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


def exit_with_parent(parent_pid: int) -> None:
    """End this process when `parent_pid` ends, and before it if memory runs out."""
    if sys.platform != "linux":
        threading.Thread(target=_exit_after_process, args=(parent_pid,), daemon=True).start()
        return
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:
        os._exit(1)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _exit_after_process(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        psutil.Process(pid).wait()
    os._exit(1)


def adopt_orphans() -> None:
    """On Linux, become the parent of each descendant whose own parent ends, daemons included."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)


def list_child_pids() -> set[int]:
    """On Linux, return the pids of this process's children, including adopted ones."""
    if sys.platform != "linux":
        return set()
    try:  # far cheaper than psutil's scan of all processes
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return set()
    return {child.pid for child in psutil.Process().children()}


def kill_children(except_pids: Set[int] = frozenset()) -> None:
    """Kill and reap this process's children other than `except_pids`.

    After `adopt_orphans`, that extends to all their descendants.
    """
    with suppress(PermissionError):  # a setuid program
        while pids := list_child_pids() - except_pids:
            for pid in pids:
                with suppress(ProcessLookupError, ChildProcessError):
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)


def kill_process_tree(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                member.kill()


def describe_exit_code(exit_code: int | None) -> str:
    """Describe `exit_code`, which is negative for a signal, as the reason why a task failed."""
    if exit_code is None or exit_code >= 0:
        return f"its process exited with code {exit_code}"
    names = {member.value: member.name for member in signal.Signals}
    name = names.get(-exit_code, f"signal {-exit_code}")
    hint = ", probably out of memory" if name == "SIGKILL" else ""
    return f"its process was killed by {name}{hint}"
