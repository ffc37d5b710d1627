import shlex

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from harness.data.options import DatasetOptions, Inference, format_shell_override
from tests.data.helpers import expect_input_error


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("name", 2024, "2024"),
        ("drop", "a", ("a",)),
        ("rows", "0:9", slice(0, 9)),
        ("rows", [None, -1], slice(None, -1)),
        ("separator", "tab", "\t"),
        ("decimal", "comma", ","),
        ("header", 2, 2),
        ("groups", "warn", Inference.WARN),
        ("groups", None, None),
        ("serial_dates", [], ()),
    ],
)
def test_option_value_is_normalized(key, value, expected):
    assert getattr(DatasetOptions.from_config({key: value}), key) == expected


@pytest.mark.parametrize(
    ("key", "value", "hint"),
    [
        ("task", "regresion", "Did you mean 'regression'"),
        ("decimal", ";", "point, comma"),
        ("rows", 90, r"\[start,stop\]"),
        ("target", ["a", "b"], "one value"),
        ("drop", {"a": 1}, "a list"),
        ("separator", "ab", "one character"),
        ("header", -1, "line number"),
        ("deduplicate", "yes", "true or false"),
    ],
)
def test_invalid_option_value_raises(key, value, hint):
    with expect_input_error("invalid-value", rf"dataset\.{key} .*{hint}"):
        DatasetOptions.from_config({key: value})


@given(st.text("a1 ,'\"\\()[]${}=é", min_size=1, max_size=6))
def test_shell_override_round_trips(name):
    (argument,) = shlex.split(format_shell_override("drop", [name, -200.0]))
    value = OverridesParser.create().parse_override(argument).value()

    assert OmegaConf.to_container(OmegaConf.create(value), resolve=True) == [name, -200]
