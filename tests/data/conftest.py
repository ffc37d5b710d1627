import pytest

from harness.data import load_dataset


@pytest.fixture
def load_file(tmp_path):
    """Write `content`, unless it is None, to `file_name`, and load it with the target `y`."""

    def write_and_load(content=None, file_name="t.csv", **config):
        path = tmp_path / file_name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset({"path": str(path), "target": "y", **config})

    return write_and_load
