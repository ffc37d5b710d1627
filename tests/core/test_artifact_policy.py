import math

import pytest

from harness.core.artifact_policy import ArtifactPolicy, ModelRank


@pytest.mark.parametrize(
    ("is_compact", "rank", "model_bytes", "holds_rows", "expected_limit"),
    [
        (True, ModelRank.ALGORITHM_BEST, 10**7, False, math.inf),
        (True, ModelRank.ALGORITHM_BEST, 10**8, False, 10**6),
        (True, ModelRank.ALGORITHM_BEST, 100, True, 10**6),
        (True, ModelRank.RECOMMENDED, 10**8, True, math.inf),
        (False, ModelRank.ALGORITHM_BEST, 10**8, True, math.inf),
    ],
)
def test_promote_sets_size_limit(is_compact, rank, model_bytes, holds_rows, expected_limit):
    candidate = ArtifactPolicy(is_compact=is_compact, rank=ModelRank.CANDIDATE)

    assert candidate.promote(rank, model_bytes, holds_rows).max_model_bytes == expected_limit


@pytest.mark.parametrize("rank", ModelRank)
def test_compact_policy_allows_rows_only_if_recommended(rank):
    policy = ArtifactPolicy(is_compact=True, rank=rank)

    assert policy.allows_training_rows == (rank is ModelRank.RECOMMENDED)
