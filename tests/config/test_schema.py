import re

import pytest

from harness.core.errors import InputError
from tests.support.jobs import make_plan


def parse_overrides(*overrides):
    return make_plan("algorithm=knn", *overrides).options


@pytest.mark.parametrize(("budget", "seconds"), [("30", 30), ("1.5m", 90), ("2h", 7200)])
def test_budget_converts_to_seconds(budget, seconds):
    assert parse_overrides(f"budget={budget}").budget == seconds


@pytest.mark.parametrize("budget", ["0", "-3", "soon", "5d", "true", "inf", "[3]"])
def test_invalid_budget_raises(budget):
    with pytest.raises(InputError, match=r"^budget") as error:
        parse_overrides(f"budget={budget}")

    assert error.value.code == "invalid-value"


@pytest.mark.parametrize("name", ["1.10", "1e3", "true", "2027_01"])
def test_name_is_not_converted(name):
    assert parse_overrides(f"name={name}").name == name


def test_name_supports_now_resolver():
    assert re.fullmatch(r"day-\d{8}", parse_overrides("name='day-${now:%Y%m%d}'").name)
