"""Encoders of free text and noisy strings, based on the TF-IDF of word and character n-grams."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from harness.estimators.inner_folds import Fold
from harness.estimators.preprocessing.encoders import Encoder, RowSubset, SparseEntries
from harness.estimators.preprocessing.levels import MIN_GROUP_FREQUENCY, get_min_frequency
from harness.estimators.preprocessing.target_encoder import sum_by_code

# These are keyed by the kind of n-gram, which is part of an output's name.
VECTORIZER_OPTIONS: dict[str, dict[str, Any]] = {
    "word": {"ngram_range": (1, 2), "token_pattern": r"\w+"},
    "letters": {"ngram_range": (2, 4), "analyzer": "char_wb"},
}
MAX_TEXT_LENGTH = {"word": 5_000, "letters": 300}  # a longer text is truncated
MAX_VOCABULARY_SIZE = {"word": 30_000, "letters": 20_000}
SVD_COMPONENT_COUNT = 24
MAX_SVD_TEXTS = 5_000
CLASSIFICATION_NORM = 3.0  # at the default C=1, unit rows leave a classifier underconfident


class Vocabulary:
    """The n-grams of column `name` in `rows`, with their inverse document frequencies.

    A rare n-gram, such as a surname or a phone number, is omitted.
    """

    def __init__(self, rows: RowSubset, name: str) -> None:
        self.name = name
        self.terms: dict[str, np.ndarray] = {}
        self.idf: dict[str, np.ndarray] = {}
        codes, _ = _factorize_texts(rows, name)
        for kind, max_size in MAX_VOCABULARY_SIZE.items():
            counts, terms = self._count_table_ngrams(rows, kind)
            frequencies = counts.sign().T @ np.bincount(codes, minlength=counts.shape[0])
            indices = np.sort(np.argsort(-frequencies, kind="stable")[:max_size])
            indices = indices[frequencies[indices] >= max(get_min_frequency(len(rows)), 2)]
            if rows.groups is not None:
                indices = indices[_has_enough_groups(counts[:, indices], codes, rows.groups)]
            self.terms[kind] = terms[indices]
            self.idf[kind] = np.log((1 + len(rows)) / (1 + frequencies[indices])) + 1

    def transform(self, rows: RowSubset) -> tuple[Any, np.ndarray]:
        """Return the TF-IDF of each distinct text in `rows`, and each row's index into that matrix.

        The block of each kind of n-gram has rows of unit norm.
        """
        return rows.get_or_compute((self.name, "tfidf", self), lambda: self._compute_tfidf(rows))

    def _compute_tfidf(self, rows: RowSubset) -> tuple[Any, np.ndarray]:
        codes, texts = _factorize_texts(rows, self.name)
        text_indices, codes = np.unique(codes, return_inverse=True)
        blocks = [sparse.csr_matrix((len(text_indices), 0))]
        for kind, terms in self.terms.items():
            if not len(terms):
                continue
            if rows.memo is None:
                counts, _ = _count_ngrams(texts[text_indices], kind, terms)
            else:
                counts, table_terms = self._count_table_ngrams(rows, kind)
                counts = counts[text_indices]
                # Terms that are absent from the table get index -1: an added column of zeros.
                counts.resize(len(text_indices), len(table_terms) + 1)
                counts = counts[:, table_terms.get_indexer(terms)]
            counts.sort_indices()
            counts.data = (1 + np.log(counts.data)) * self.idf[kind][counts.indices]
            blocks.append(normalize(counts, copy=False))
        return sparse.hstack(blocks, "csr"), codes

    def _count_table_ngrams(self, rows: RowSubset, kind: str) -> tuple[Any, Any]:
        """Count the n-grams of `kind` in `rows.table`. This leaks nothing, so all folds use it."""
        return rows.map_distinct_texts(
            self.name, kind, lambda _: _count_ngrams(_factorize_texts(rows, self.name)[1], kind)
        )


class _NgramEncoder(Encoder):
    def fit(self, rows: RowSubset) -> None:
        self.vocabularies: list[Vocabulary] = [
            rows.get_or_compute(
                (name, "vocabulary", rows.groups is None), partial(Vocabulary, rows, name)
            )
            for name in self.names
        ]


class SparseTextEncoder(_NgramEncoder):
    """Outputs the TF-IDF of each n-gram, for linear models."""

    is_wide = True

    def fit(self, rows: RowSubset) -> None:
        super().fit(rows)
        self.sparse = [
            f"{vocabulary.name}={kind} '{term}'"
            for vocabulary in self.vocabularies
            for kind, terms in vocabulary.terms.items()
            for term in terms
        ]
        self.norm = CLASSIFICATION_NORM if rows.is_classification else 1.0

    def iter_sparse(self, rows: RowSubset) -> Iterator[SparseEntries]:
        start = 0
        for vocabulary in self.vocabularies:
            matrix, codes = vocabulary.transform(rows)
            entries = matrix[codes].tocoo()
            yield entries.row, start + entries.col, self.norm * entries.data
            start += matrix.shape[1]


class ReducedTextEncoder(_NgramEncoder):
    """Outputs the leading SVD components of the TF-IDF matrix."""

    def fit(self, rows: RowSubset) -> None:
        super().fit(rows)
        self.components = [
            rows.get_or_compute((vocabulary, "svd"), partial(_compute_components, vocabulary, rows))
            for vocabulary in self.vocabularies
        ]
        for name, components in zip(self.names, self.components, strict=True):
            self.unscaled += [f"{name}=(topic {n + 1})" for n in range(components.shape[1])]

    def write_dense(self, rows: RowSubset, scaled: np.ndarray, unscaled: np.ndarray) -> None:
        blocks = []
        for vocabulary, components in zip(self.vocabularies, self.components, strict=True):
            matrix, codes = vocabulary.transform(rows)
            blocks.append((matrix @ components)[codes])
        unscaled[:] = np.hstack(blocks)


class TextScoreEncoder(_NgramEncoder):
    """Outputs the predictions of a ridge regression on the n-grams, a signal that an SVD can lose.

    A training row gets its out-of-fold prediction. A text with no n-gram in the vocabulary gets the
    median prediction, as a missing number would.
    """

    def fit(self, rows: RowSubset) -> None:
        super().fit(rows)
        fits = [_get_ridge_fit(vocabulary, rows) for vocabulary in self.vocabularies]
        self.coefficients = [coefficients for coefficients, _ in fits]
        self.medians = [np.median(predictions, axis=0) for _, predictions in fits]
        output_count = rows.compute_targets().shape[1]
        self.scaled = [
            f"{name}=(score {n + 1})" for name in self.names for n in range(output_count)
        ]

    def write_dense(self, rows: RowSubset, scaled: np.ndarray, unscaled: np.ndarray) -> None:
        blocks = []
        for index, vocabulary in enumerate(self.vocabularies):
            matrix, codes = vocabulary.transform(rows)
            if rows.cv is None:
                predictions = (matrix @ self.coefficients[index])[codes]
            else:
                _, predictions = _get_ridge_fit(vocabulary, rows)
            is_empty = matrix.getnnz(axis=1)[codes, None] == 0
            blocks.append(np.where(is_empty, self.medians[index], predictions))
        scaled[:] = np.hstack(blocks)


def _get_ridge_fit(vocabulary: Vocabulary, rows: RowSubset) -> tuple[np.ndarray, np.ndarray]:
    """Return the cached result of `_cross_fit_ridge` for the TF-IDF of `rows` in `vocabulary`."""
    targets = rows.compute_targets()
    folds = rows.split_folds()
    fold_keys = tuple(validation.tobytes() for _, validation in folds)
    return rows.get_or_compute(
        (vocabulary.name, "ridge", targets.tobytes(), fold_keys),
        lambda: _cross_fit_ridge(*vocabulary.transform(rows), targets, folds),
    )


def _cross_fit_ridge(
    matrix: Any, codes: np.ndarray, targets: np.ndarray, folds: list[Fold]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean coefficients over `folds`, and the out-of-fold predictions of `targets`.

    `matrix` has a row for each distinct text, and `codes` holds each table row's text.
    """
    mean_coefficients = np.zeros((matrix.shape[1], targets.shape[1]))
    predictions = np.zeros(targets.shape)
    if matrix.shape[1] == 0:
        return mean_coefficients, predictions
    for train, validation in folds:
        # Equal texts are fitted as one weighted row.
        counts, sums = sum_by_code(codes[train], targets[train], matrix.shape[0])
        indices = np.flatnonzero(counts)
        ridge = Ridge(1.0, fit_intercept=False, solver="lsqr", tol=1e-2)
        ridge.fit(matrix[indices], sums[indices] / counts[indices, None], counts[indices])
        coefficients = np.atleast_2d(ridge.coef_).T
        predictions[validation] = (matrix @ coefficients)[codes[validation]]
        mean_coefficients += coefficients / len(folds)
    return mean_coefficients, predictions


def _has_enough_groups(counts: Any, codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return a mask of the terms in `counts` that occur in enough `groups`.

    `counts` has a row for each distinct text, and `codes` holds each table row's text.
    """
    group_codes, distinct = pd.factorize(groups)
    shape = len(distinct), counts.shape[0]
    membership = sparse.csr_matrix((np.ones(len(codes)), (group_codes, codes)), shape)
    group_counts = (membership @ counts).getnnz(axis=0)
    return group_counts >= get_min_frequency(len(distinct), MIN_GROUP_FREQUENCY)


def _compute_components(vocabulary: Vocabulary, rows: RowSubset) -> np.ndarray:
    """Return the leading right singular vectors of the TF-IDF of `rows`, as columns."""
    matrix, _ = vocabulary.transform(rows)
    matrix = matrix[:: 1 + matrix.shape[0] // MAX_SVD_TEXTS].astype(np.float32)
    count = min(SVD_COMPONENT_COUNT, *matrix.shape)
    if count == 0:
        return np.zeros((0, 0), np.float32)
    return randomized_svd(matrix, count, n_oversamples=4, n_iter=1, random_state=0)[2].T.copy()


def _factorize_texts(rows: RowSubset, name: str) -> tuple[np.ndarray, pd.Index]:
    """Return the codes of column `name` in `rows`, and the table's texts. Text 0 is empty."""
    categorical = rows.table[name].astype("category").array
    texts = categorical.categories.astype("str").insert(0, "")
    return categorical.codes[rows.indices].astype(int) + 1, texts


def _count_ngrams(texts: pd.Index, kind: str, terms: Any = None) -> tuple[Any, pd.Index]:
    """Count the n-grams of `kind` in `texts`, or only `terms`. Return the counts and the terms."""
    vectorizer = CountVectorizer(
        **VECTORIZER_OPTIONS[kind], strip_accents="unicode", vocabulary=terms, dtype=float
    )
    # The extra document keeps `CountVectorizer` from rejecting a column without terms.
    documents = [*texts.str[: MAX_TEXT_LENGTH[kind]], "text"]
    if vectorizer.analyzer == "char_wb":  # these n-grams lie within words: split each word once
        tokenizer = CountVectorizer(strip_accents="unicode", token_pattern=r"\S+", dtype=float)
        word_counts = tokenizer.fit_transform(documents)
        counts = word_counts @ vectorizer.fit_transform(tokenizer.get_feature_names_out())
    else:
        counts = vectorizer.fit_transform(documents)
    return counts[:-1], pd.Index(vectorizer.get_feature_names_out(), dtype=object)
