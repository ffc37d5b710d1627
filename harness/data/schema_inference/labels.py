"""Finds the variants of a label that can be merged, and the labels that must stay distinct."""

from collections import Counter, defaultdict

import pandas as pd

from harness.estimators.preprocessing.levels import get_min_frequency
from harness.estimators.preprocessing.value_parsing import (
    convert_text,
    fold_label,
    normalize_label,
    normalize_spacing,
)

BOOLEAN_PAIRS = (({"yes", "y"}, {"no", "n"}), ({"true", "t"}, {"false", "f"}), ({"1"}, {"0"}))
TRUE_LABELS, FALSE_LABELS = (set().union(*side) for side in zip(*BOOLEAN_PAIRS, strict=True))
MAX_BOOLEAN_VARIANTS = 50
MAX_VERSION_COUNT = 50
SAMPLE_SIZE = 2_000


def find_canonical_labels(text: pd.Series) -> tuple[dict[str, str], list[str]]:
    """Map folded labels to their most frequent variant in `text`, and list those with several.

    >>> find_canonical_labels(pd.Series(["Oslo", "OSLO", "Oslo", "Rome"]))
    ({'oslo': 'Oslo'}, ['Oslo'])
    """
    counts = text.value_counts(sort=False)
    keys = convert_text(pd.Series(counts.index), {}).str.lower().str.rstrip(".")
    keys = keys.str.replace("[\\s\u00a0\u2009\u202f]+", " ", regex=True)
    if len(counts) > MAX_BOOLEAN_VARIANTS:
        counts = counts[keys.duplicated(keep=False).to_numpy()]
    variants_by_key: dict[str, Counter[str]] = defaultdict(Counter)
    for value, count in counts.items():
        label = normalize_label(value)
        variants_by_key[fold_label(label)][label] += count

    if len(counts) == len(keys) and _are_booleans(set(variants_by_key)):
        key_groups = [TRUE_LABELS, FALSE_LABELS]  # all keys: new rows may have 1 in place of True
    else:
        is_sex = set(variants_by_key) <= {"m", "f"}
        min_frequency = get_min_frequency(len(text))  # the mapping is stored with the model
        key_groups = [
            {key}
            for key, variants in variants_by_key.items()
            if is_sex or (variants.total() >= min_frequency and _are_equivalent(key, variants))
        ]
    canonical_labels: dict[str, str] = {}
    merged_labels = []
    for key_group in key_groups:
        variants = sum((variants_by_key[key] for key in key_group), Counter[str]())
        label = max(sorted(variants), key=variants.__getitem__)
        canonical_labels |= dict.fromkeys(sorted(key_group), label)
        if len(variants) > 1:
            merged_labels.append(label)
    return canonical_labels, sorted(merged_labels)


def find_exact_labels(text: pd.Series) -> list[str]:
    """Return the labels in `text` that differ from another only by trailing zeros.

    >>> find_exact_labels(pd.Series(["3.1", "3.10", "3.20", "4", "4.0"]))
    ['3.10']
    """
    labels = text.drop_duplicates()
    padded = labels[labels.str.fullmatch(r"\d+\.\d*[1-9]0+")]
    return sorted(padded[padded.str.rstrip("0").isin(labels)]) if len(padded) else []


def are_versions(text: pd.Series) -> bool:
    """Return whether `text` holds versions: both 3.1 and 3.10 recur, but 3.9 is never 3.90."""
    if text.iloc[:SAMPLE_SIZE].nunique() > MAX_VERSION_COUNT:
        return False
    exact_labels = find_exact_labels(text)
    if not exact_labels:
        return False
    counts = text.value_counts()
    stripped_labels = [label.rstrip("0") for label in exact_labels]
    has_padded = counts.index.str.fullmatch(r"\d+\.[5-9]0").any()
    has_unpadded = counts.drop(stripped_labels).index.str.fullmatch(r"\d+\.[1-9]").any()
    return bool(
        has_unpadded and not has_padded and counts[exact_labels + stripped_labels].min() >= 3
    )


def _are_booleans(keys: set[str]) -> bool:
    """Return whether `keys` are pairs from `BOOLEAN_PAIRS`. T, F and N are not: N has no Y."""
    is_paired = all(bool(keys & true) == bool(keys & false) for true, false in BOOLEAN_PAIRS)
    return bool(keys) and is_paired and keys <= TRUE_LABELS | FALSE_LABELS


def _are_equivalent(key: str, variants: Counter[str]) -> bool:
    """Return whether there are several `variants` of the folded label `key`, with one meaning.

    Case is often significant in short codes: Co and CO, Aa and AA, AaBb and AABb.
    """
    labels = set(map(normalize_spacing, variants))
    if len(labels) == 1:
        return len(variants) > 1
    regular_cases = {key, key.upper()}
    if len(key) > 2 or key in ("no", "ok"):
        regular_cases |= {key.title(), key.capitalize()}
    mixed_cases = {label.rstrip(".") for label in labels} - regular_cases
    is_proper_name = len(mixed_cases) == 1 and len(key) > 4  # such as McKay
    return len(set(key)) > 1 and (not mixed_cases or is_proper_name)
