from typing import Literal

import pytest
from pydantic import Field

from harness.core.errors import InputError
from harness.core.options import Options, parse_options


class SearchOptions(Options):
    trials: int = Field(default=1, gt=0, description="a positive integer")
    timeout: float | str | None = None


class ExampleOptions(Options):
    method: Literal["cv", "holdout"]
    search: SearchOptions = SearchOptions()
    limits: dict[str, float] = Field(default_factory=dict)


def test_parse_options_returns_nested_model():
    options = parse_options(ExampleOptions, {"method": "cv", "search": {"trials": 3}})

    assert options.search.trials == 3


@pytest.mark.parametrize(
    ("config", "code", "message"),
    [
        ({"methd": "cv"}, "unknown-key", "Unknown key split.methd. Did you mean 'method'?"),
        ({}, "missing-key", "split.method is required."),
        ({"method": "x"}, "invalid-value", "split.method must be 'cv' or 'holdout', got 'x'."),
    ],
)
def test_parse_options_error_names_prefixed_key(config, code, message):
    with pytest.raises(InputError) as error:
        parse_options(ExampleOptions, config, "split.")

    assert error.value.code == code
    assert str(error.value) == message


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"search": {"trial": 1}}, "Unknown key search.trial. Did you mean 'trials'?"),
        ({"search": {"trials": True}}, "search.trials must be a positive integer, got True."),
        ({"search": {"timeout": [1]}}, "search.timeout must be a valid number, got [1]."),
        ({"search": 3}, "search must be a mapping, got 3."),
        ({"limits": {"r2": "x"}}, "limits.r2 must be a valid number, got 'x'."),
    ],
)
def test_parse_options_error_names_nested_key(config, message):
    with pytest.raises(InputError) as error:
        parse_options(ExampleOptions, {"method": "cv", **config})

    assert str(error.value) == message
