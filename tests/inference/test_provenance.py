import re

import pytest

from harness.analysis import analyze_runs
from harness.inference.provenance import _list_cautions
from tests.support.runs import make_run


@pytest.mark.parametrize("others", [[], ["knn"]])
def test_dummy_caution_appears_once(others):
    runs = [make_run(name, 0.5) for name in ("dummy", *others)]
    (caution,) = _list_cautions(runs[-1], analyze_runs(runs))
    assert re.search("dummy|guessing", caution)
    assert "do not rely" in caution.lower()
