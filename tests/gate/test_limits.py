import math

import pytest

from harness.core.errors import InputError
from harness.gate.limits import Amount, Limits, parse_limits
from tests.support.checks import METRICS


@pytest.mark.parametrize(
    ("config", "code", "pattern"),
    [
        (0.1, "invalid-value", "check .*0.1"),
        ({"tolerence": 0.1}, "unknown-key", "'tolerance'"),
        ({"tolerance": -1}, "invalid-value", "check.tolerance .*-1"),
        ({"tolerance": math.nan}, "invalid-value", "check.tolerance .*nan"),
        ({"tolerance": True}, "invalid-value", "check.tolerance .*True"),
        ({"tolerance": {"r2": 1}}, "invalid-value", "check.tolerances"),
        ({"tolerances": {"r2": "much"}}, "invalid-value", "check.tolerances.r2 .*5%.*much"),
        ({"tolerances": {"acuracy": 1}}, "unknown-metric", "'accuracy'"),
        ({"floors": 0.9}, "invalid-value", "check.floors .*0.9"),
        ({"floors": {"r2": "5%"}}, "invalid-value", "check.floors.r2 .*5%"),
        ({"floors": {"r2": math.inf}}, "invalid-value", "check.floors.r2 .*inf"),
        ({"seeds": 0}, "invalid-value", "check.seeds .*1 to 100"),
        ({"by": [{"a": 1}]}, "invalid-value", "check.by"),
        ({"max_gap": 0.1}, "no-held-out-rows", "check.max_gap"),
        ({"by": "region"}, "no-held-out-rows", "check.by"),
    ],
)
def test_parse_limits_invalid_option_raises(config, code, pattern):
    with pytest.raises(InputError, match=pattern) as raised:
        parse_limits(config, METRICS, False)

    assert raised.value.code == code


@pytest.mark.parametrize(
    "config", [None, dict.fromkeys(Limits.model_fields), {"floors": {"r2": None}}]
)
def test_parse_limits_null_selects_defaults(config):
    assert parse_limits(config, METRICS, False) == Limits()


@pytest.mark.parametrize(("value", "expected"), [("city", ["city"]), (["a", 0], ["a", "0"])])
def test_parse_limits_normalizes_columns(value, expected):
    assert parse_limits({"by": value}, METRICS, True).by == expected


def test_parse_limits_collects_costs():
    limits = parse_limits({"max_fit_seconds": 2, "max_model_bytes": "50%"}, METRICS, True)

    assert limits.costs == {"fit_seconds": Amount(2), "model_bytes": Amount(0.5, is_relative=True)}
