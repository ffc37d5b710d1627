import tempfile

import pytest

from harness.core.errors import HarnessError
from harness.executors import open_executor
from harness.executors.scratch import ScratchDirectory
from tests.support.processes import start_script


def test_directory_is_removed_after_owner_dies(tmp_path, monkeypatch):
    script = """
        import time
        from harness.executors.scratch import ScratchDirectory

        scratch = ScratchDirectory()
        print(scratch.path.name, flush=True)
        time.sleep(600)
    """
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    first, second = ScratchDirectory(), ScratchDirectory()
    with start_script(tmp_path, script) as owner:
        other_directory = tmp_path / owner.stdout.readline().strip()
        assert first.path.stat().st_mode & 0o077 == 0
        assert other_directory.exists()
    assert second.path.exists()
    assert first.path.exists()
    assert not other_directory.exists()
    first.remove()
    second.remove()
    assert not any(tmp_path.glob("harness-*"))


def test_unwritable_directory_suggests_tmpdir(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "abbyte_counts"))
    with open_executor({}, ()) as executor, pytest.raises(HarnessError, match="Set TMPDIR"):
        executor.broadcast_data("data", 1)
