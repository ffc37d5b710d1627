"""Detects features that encode the target's labels: indicator columns, and words in text."""

import re
from collections import Counter

import numpy as np
import pandas as pd
from scipy.stats import entropy

from harness.estimators.preprocessing.value_parsing import normalize_label

MAX_CLASS_COUNT = 50
MAX_ERROR_RATIO = 0.05  # of a decision list, relative to predicting the majority class
MAX_INDICATOR_ERROR_RATIO = 0.2  # of one indicator, relative to its class's base error rate
MAX_DESCRIPTION_RATIO = 0.5  # of a decision list's length in nats, relative to the labels'
MIN_INDICATOR_SUPPORT = 2
MAX_TEXT_ROWS = 1_000
MAX_TEXT_LENGTH = 2_000
MAX_VOCABULARY_SIZE = 300
MIN_QUOTED_FRACTION = 0.5
TOKEN_PATTERN = re.compile(r"\d+\.\d*[1-9]|[^\W_]+")


def find_indicator_leak(matrix: np.ndarray, y: np.ndarray) -> list[int]:
    """Return the indices of two-valued columns of `matrix` that jointly determine `y`.

    Examples are the other columns of the target's one-hot encoding, and flags whose OR is `y`.
    """
    filled = np.nan_to_num(matrix, nan=0)
    is_high = filled == filled.max(axis=0)
    is_low = filled == filled.min(axis=0)
    columns = np.flatnonzero((is_high ^ is_low).all(axis=0))
    indicators = np.hstack([is_high[:, columns], is_low[:, columns]])
    selected = _fit_decision_list(indicators, y, MAX_CLASS_COUNT)
    return np.unique(np.tile(columns, 2)[selected]).tolist()


def has_text_leak(texts: pd.Series, y: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether `texts` quote each row's value in `labels`, or keywords determine `y`."""
    y = y[:MAX_TEXT_ROWS]
    documents = [_tokenize(text) for text in texts.iloc[:MAX_TEXT_ROWS].astype("str").fillna("")]
    label_tokens = [_tokenize(normalize_label(label)) for label in labels[:MAX_TEXT_ROWS]]
    # The rows are shuffled, so the previous row's label gives the rate of chance matches.
    differences = [
        int(label_tokens[index] <= document) - int(label_tokens[index - 1] <= document)
        for index, document in enumerate(documents)
        if y[index] != y[index - 1]
    ]
    chance_margin = 4 * np.sqrt(np.count_nonzero(differences))
    if sum(differences) > max(MIN_QUOTED_FRACTION * len(differences), chance_margin):
        return True
    frequencies = Counter(token for document in documents for token in sorted(document))
    vocabulary = [token for token, _ in frequencies.most_common(MAX_VOCABULARY_SIZE)]
    indicators = np.array([[token in row for token in vocabulary] for row in documents], bool)
    return bool(_fit_decision_list(indicators, y, len(np.unique(y)) - 1))


def _tokenize(text: str) -> set[str]:
    text = text.casefold()
    return set(TOKEN_PATTERN.findall(f"{text[:MAX_TEXT_LENGTH]} {text[-MAX_TEXT_LENGTH:]}"))


def _fit_decision_list(indicators: np.ndarray, y: np.ndarray, max_length: int) -> list[int]:
    """Return up to `max_length` column indices of `indicators` that determine `y`, or none.

    Each selected indicator implies one class. The remaining rows get their majority class.
    """
    _, codes, class_counts = np.unique(y, return_inverse=True, return_counts=True)
    if not 2 <= len(class_counts) <= MAX_CLASS_COUNT:
        return []
    one_hot = np.eye(len(class_counts), dtype=np.float32)[codes]
    joint_counts = indicators.T @ one_hot
    supports = joint_counts.sum(axis=1)
    implied_classes = joint_counts.argmax(axis=1)
    base_errors = supports * (1 - class_counts[implied_classes] / len(y))
    is_pure = supports - joint_counts.max(axis=1) <= MAX_INDICATOR_ERROR_RATIO * base_errors
    candidates = np.flatnonzero(is_pure & (supports >= MIN_INDICATOR_SUPPORT))

    selected: list[int] = []
    is_uncovered = np.ones(len(y), bool)
    error_count = 0
    while len(candidates) and len(selected) < max_length and len(set(codes[is_uncovered])) > 1:
        gains = indicators[np.ix_(is_uncovered, candidates)].sum(axis=0)
        # An indicator that mostly repeats selected ones is pure only through them.
        gains[2 * gains < supports[candidates]] = 0
        if not gains.any():
            break
        index = int(candidates[gains.argmax()])
        error_count += (codes[is_uncovered & indicators[:, index]] != implied_classes[index]).sum()
        is_uncovered &= ~indicators[:, index]
        selected.append(index)

    error_count += is_uncovered.sum() - np.bincount(codes[is_uncovered], minlength=1).max()
    is_exact = error_count <= MAX_ERROR_RATIO * (len(y) - class_counts.max())
    description_length = len(selected) * np.log(1 + indicators.shape[1] * len(class_counts))
    if is_exact and description_length < MAX_DESCRIPTION_RATIO * len(y) * entropy(class_counts):
        return selected
    return []
