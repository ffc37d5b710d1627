"""Limit a worker process to the threads and GPUs of its task."""

import os
import subprocess
from functools import cache, lru_cache

from threadpoolctl import threadpool_limits

VISIBLE_GPUS_VARIABLE = "CUDA_VISIBLE_DEVICES"
THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "LOKY_MAX_CPU_COUNT",  # the meaning of n_jobs=-1
)
NVIDIA_SMI_TIMEOUT_SECONDS = 30


def list_gpus() -> list[str]:
    """Return the CUDA identifiers of the GPUs that this process may use."""
    if VISIBLE_GPUS_VARIABLE in os.environ:
        names = [name.strip() for name in os.environ[VISIBLE_GPUS_VARIABLE].split(",")]
        return [name for name in names if name and not name.startswith("-")]
    try:
        listing = subprocess.run(
            ["nvidia-smi", "-L"], capture_output=True, text=True, timeout=NVIDIA_SMI_TIMEOUT_SECONDS
        )
    except OSError, subprocess.TimeoutExpired:
        return []
    gpu_count = sum(line.startswith("GPU ") for line in listing.stdout.splitlines())
    return [str(index) for index in range(gpu_count)]


# A worker's first answer, from before it narrowed its own visible devices.
_list_initial_gpus = cache(list_gpus)


@lru_cache(maxsize=1)
def restrict_process(cpus: int, gpus: int, slot: int) -> None:
    """Limit this worker to `cpus` threads, and to the `gpus` devices that belong to its `slot`."""
    os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, str(cpus)))
    threadpool_limits(cpus)
    if gpus and (devices := _list_initial_gpus()):
        indices = range(slot * gpus, (slot + 1) * gpus)
        os.environ[VISIBLE_GPUS_VARIABLE] = ",".join(devices[i % len(devices)] for i in indices)
