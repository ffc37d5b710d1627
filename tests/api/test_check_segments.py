import numpy as np
import pandas as pd
import pytest

import harness
from tests.support.error_codes import raises_code

pytestmark = pytest.mark.slow


RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 1_000))
TABLE = pd.DataFrame({"x": X, "city": RNG.choice([*"ab"], 1_000, p=[0.9, 0.1]), "y": 3 * X + NOISE})


def run_check(table, *extra_overrides, **options):
    overrides = [
        "algorithm=ridge",
        "artifacts=none",
        "executor.workers=1",
        "check.by=[city,x]",
        *extra_overrides,
    ]
    return harness.check(overrides, data=table, target="y", quiet=True, **options)


def test_check_by_segment_on_changed_data(project):
    assert run_check(TABLE[:980], update=True)
    grown = run_check(TABLE)
    assert grown.passed
    assert grown.data_changes[0] == ("data", "the rows went from 980 to 1,000")

    broken = TABLE.assign(y=TABLE["y"] + 2 * (TABLE["city"] == "b") * np.sign(NOISE))
    result = run_check(broken, "check.tolerance=0.15")
    (reason,) = result.outcomes[0].reasons
    assert result.exit_code == 1
    assert reason.startswith("in city=b")
    accepted = run_check(broken, "check.tolerance=0.15", update=True)
    assert accepted.passed
    assert "1 worse than before" in accepted.headline
    assert "Accepted by this update" in accepted.render()

    assert not accepted.notes
    assert "no effect for 'x'" in run_check(TABLE[:100]).notes[0]
    with raises_code("unknown-column", "'city'"):
        run_check(TABLE, "check.by=cty")
