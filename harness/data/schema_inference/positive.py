"""Infers which of two classes is positive if `dataset.positive` is not set."""

import re

import numpy as np

YES_WORDS = ("yes", "true", "1", "y", "t", "positive", "pos", "on", "ja", "oui", "si", "sí")
# The events that models are built to detect, however frequent they are, and their absence.
EVENT_PATTERN = re.compile(
    r"malignan\w*|cancer\w*|tumou?r|disease\w*|sick|ill|infected|diabet\w+|abnormal|unhealthy"
    r"|recurren\w+|relapsed?|readmitted|died|dead|death|deceased|survived|positive|present"
    r"|churn\w*|attrit\w+|exited|cancell?ed|default(s|ed|er)?|delinquent|bankrupt\w*"
    r"|fraud\w*|scam|spam|phishing|malicious|malware|attack|intrusion|anomal\w+|outlier|fake"
    r"|toxic|poisonous|defect\w*|fault\w*|fail(s|ed|ure)?|converted|clicked|purchased"
)
NO_EVENT_PATTERN = re.compile(
    r"benign|healthy|normal|negative|absent|legit\w*|genuine|ham|ok|retained|stayed|show(ed)?"
)
NEGATIONS = {"no", "not", "non", "never", "without", "free"}


def infer_positive_class(labels: list[str], y: np.ndarray) -> int:
    """Return the index of the positive one of two `labels`.

    That is the affirmative label, else an event, else the one not negated, else the rarer in `y`.
    """
    first, second = labels
    comparisons = [
        (first.lower() in YES_WORDS and labels != ["1", "2"], second.lower() in YES_WORDS),
        (_score_event(first), _score_event(second)),
        (not _is_negation(first, second), not _is_negation(second, first)),
    ]
    for first_score, second_score in comparisons:
        if first_score != second_score:
            return int(second_score > first_score)
    return int(2 * y.sum() <= len(y))


def _is_negation(label: str, other_label: str) -> bool:
    """Return whether `label` has a negating word, or is `other_label` with a negating prefix."""
    words = _split_words(label)
    other_word = "".join(_split_words(other_label))
    has_prefix = any("".join(words) == prefix + other_word for prefix in NEGATIONS)
    return has_prefix or (len(words) > 1 and bool(NEGATIONS.intersection(words) - {"free"}))


def _split_words(label: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower())


def _score_event(label: str) -> int:
    """Return 1 if `label` names an event, -1 if it names its absence, and otherwise 0.

    >>> [_score_event(label) for label in ("Churned", "NotFraud", "not healthy", "cat")]
    [1, -1, 1, 0]
    """
    words = _split_words(label)
    sign = -1 if NEGATIONS.intersection(words) else 1
    if any(map(NO_EVENT_PATTERN.fullmatch, words)):
        return -sign
    return sign if any(map(EVENT_PATTERN.fullmatch, words)) else 0
