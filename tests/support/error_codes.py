"""Asserts the stable code of an error."""

import pytest

from harness.core.errors import InputError


def raises_code(code, match=None, error_type=InputError):
    """Expect an `error_type` with `code` and, if given, a message that matches `match`."""
    return pytest.raises(error_type, match=match, check=lambda error: error.code == code)
