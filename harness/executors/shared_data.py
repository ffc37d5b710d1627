"""Store a value in one file, whose large arrays each process maps instead of copying.

`joblib.load(mmap_mode=...)` would copy text columns into each worker, and joblib cannot pickle
functions that a script defines.
"""

import io
import mmap
import pickle
import struct
import sys
from pathlib import Path
from typing import Any

import cloudpickle

MIN_MAPPED_BYTES = 2**16
ALIGNMENT_BYTES = 64
FOOTER = struct.Struct("<Q")  # the offset of the index


class _ContiguousArrayPickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # NumPy pickles only contiguous arrays out of band, and a slice of a table is not one.
        numpy = sys.modules.get("numpy")
        if type(value) is getattr(numpy, "ndarray", None) and not value.flags.forc:
            return value.copy(order="K").__reduce_ex__(5)
        return super().reducer_override(value)


def pickle_value(value: Any) -> bytes:
    return cloudpickle.dumps(value, protocol=5)


def write_value(value: Any, path: Path) -> None:
    """Write the large buffers of `value` to `path`, then their offsets, then the pickle."""
    spans = []
    with path.open("wb") as file:

        def write_large_buffer(buffer: pickle.PickleBuffer) -> bool:
            memory = buffer.raw()
            if memory.nbytes < MIN_MAPPED_BYTES:
                return True
            file.write(bytes(-file.tell() % ALIGNMENT_BYTES))
            spans.append((file.tell(), file.tell() + memory.nbytes))
            file.write(memory)
            return False

        in_band = io.BytesIO()
        _ContiguousArrayPickler(in_band, protocol=5, buffer_callback=write_large_buffer).dump(value)
        index_offset = file.tell()
        pickle.dump(spans, file)
        file.write(in_band.getbuffer())
        file.write(FOOTER.pack(index_offset))


def map_value(path: Path) -> Any:
    """Load the value that `write_value` wrote to `path`."""
    with path.open("rb") as file:
        # Copy on write, because some compiled code refuses read-only arrays.
        memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        file.seek(*FOOTER.unpack(memory[-FOOTER.size :]))
        spans = pickle.load(file)
        return pickle.load(file, buffers=[memory[start:end] for start, end in spans])
