"""An append-only file through which the processes of one app job share what they log."""

import os
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0

    def append_entry(self, entry: Any) -> None:
        """Append `entry` in one unbuffered write, so that processes never interleave entries."""
        with self._path.open("ab", buffering=0) as file:
            file.write(pickle.dumps((os.getpid(), entry)))

    def read_new_entries(self) -> list[Any]:
        """Return the complete entries that other processes appended since the last call."""
        entries = []
        with (
            suppress(FileNotFoundError, EOFError, pickle.UnpicklingError),
            self._path.open("rb") as file,
        ):
            file.seek(self._offset)
            while True:
                pid, entry = pickle.load(file)
                self._offset = file.tell()
                if pid != os.getpid():
                    entries.append(entry)
        return entries
