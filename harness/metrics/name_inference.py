"""Infer the direction and the data split of a user-defined metric from its name."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

OBJECTIVE = "objective"  # the number that an app returns
MIN = "min"
MAX = "max"
MAX_CURVE_POINTS = 40
_VALIDATION_WORDS = ("val", "valid", "validation", "dev", "eval", "cv", "oof", "holdout")
_TRAINING_WORDS = ("train", "training")
_LOSS_WORD = re.compile(r"(m?log)?loss(es)?|m?err(ors?)?")
_MINIMISED_WORD = re.compile(
    r"n?r?msl?e|rmspe|m(ed)?ae|[sw]?mape|wape|mase|nll|perplexity|ppl|bp[bcd]|[wcte]er|fid|brier|"
    r"ece|crps|pinball|deviance|b?ce|xent|crossentropy|kld?|divergence|fpr|fnr|fdr|aic|bic|inertia|"
    r"bouldin|lpips|epe|hausdorff|hd95|regret|cost|latency|seconds|duration|runtime|time"
)
_MAXIMISED_WORD = re.compile(
    r"b?acc(uracy)?\d*|top(\d+|k)|(roc|pr)?auc(pr|roc)?|auroc|auprc?|f[12]|fbeta|fscore|fmeasure|"
    r"r2|rsquared|precision|recall|m?ap\d*|m?iou|jaccard|dice|(sacre)?bleu\d?|rouge\w*|meteor|"
    r"cider|chrf|exactmatch|rewards?|return|psnr|ssim|mcc|kappa|qwk|ndcg\d*|mrr|hits|hitrate|"
    r"silhouette|ari|nmi|corr(elation|coef)?|pearsonr?|spearmanr?|concordance|cindex|sensitivity|"
    r"specificity|tpr|tnr|ppv|npv|(log)?likelihood|elbo|explainedvariance|successrate|winrate|"
    r"throughput|sharpe"
)
# A statistic or a transform of a metric does not inherit its direction.
_MODIFIER_WORD = re.compile(
    r"std(dev|err)?|sd|sem|var(iance)?|gap|drop|diff(erence)?|delta|change|reduction|improvement|"
    r"gain|skill|saved|savings?|inv(erse)?|minus|per"
)
_COMPOUND_WORD = re.compile(
    r"\b(top (\d+|k)|cross entropy|exact match|explained variance|(hit|success|win) rate|"
    r"c index|r squared|f (beta|measure)|per (class|token|sample|pixel|episode))\b"
)
_FOLD_INDEX = re.compile(r"(?i)(?<![a-z0-9])fold[_ -]?\d+[_./ -]|[_./ -]fold[_ -]?\d+$")
_BOOKKEEPING_WORDS = ("epoch", "epochs", "step", "lr", "rate", "seconds", "time", "system")


def infer_direction(metric: str) -> str | None:
    """Return `MIN` or `MAX` if the name `metric` determines a direction, and otherwise None.

    >>> [infer_direction(name) for name in ("valAccuracy", "f1_loss", "neg_mse", "profit")]
    ['max', 'min', 'max', None]
    """
    text = _COMPOUND_WORD.sub(
        lambda match: match[0].replace(" ", ""), " ".join(_split_words(metric))
    )
    words = text.split()
    if any(map(_MODIFIER_WORD.fullmatch, words)):
        return None
    direction = _infer_word_direction(words)
    if "neg" not in words and "negative" not in words:
        return direction
    if "false" in words or (direction == MAX and "likelihood" not in text):
        return None  # "negative" may name a class
    return negate_direction(direction)


def _infer_word_direction(words: Sequence[str]) -> str | None:
    if any(map(_LOSS_WORD.fullmatch, words)):
        return MIN
    is_minimised = any(map(_MINIMISED_WORD.fullmatch, words))
    is_maximised = any(map(_MAXIMISED_WORD.fullmatch, words))
    if is_minimised and is_maximised:
        return None
    if is_minimised or re.fullmatch(rf"{OBJECTIVE} \d+", " ".join(words)):
        return MIN
    if is_maximised or "score" in words:
        return MAX
    return None


def negate_direction(direction: str | None) -> str | None:
    """Return the opposite of `direction`, or None if it is unknown."""
    return {MIN: MAX, MAX: MIN}.get(direction or "")


def is_bookkeeping(metric: str) -> bool:
    """Return whether `metric` tracks the progress of training instead of its quality."""
    other_words = _split_words(metric, exclude=_BOOKKEEPING_WORDS)
    is_score = infer_direction(metric) == MAX or infer_direction(" ".join(other_words))
    return other_words != _split_words(metric) and not is_score


def select_default_metric(metrics: Iterable[str]) -> str:
    """Return the default ranking metric among `metrics`: the first validation score, if any.

    >>> select_default_metric(["epoch", "test_acc", "loss", "val_acc_std", "val_loss", "val_acc"])
    'val_loss'
    """

    def get_sort_key(metric: str) -> tuple[bool, ...]:
        words = set(_split_words(metric))
        return (
            metric != OBJECTIVE,
            is_bookkeeping(metric),
            remove_fold_index(metric) != metric,
            words.isdisjoint(_VALIDATION_WORDS),
            not words.isdisjoint(_TRAINING_WORDS),
            "test" in words,
            infer_direction(metric) is None,
        )

    return min(metrics, key=get_sort_key, default=OBJECTIVE)


def remove_fold_index(metric: str) -> str:
    """Return `metric` without a fold index: `val_acc` for `fold_0/val_acc` or `val_acc_fold0`."""
    return _FOLD_INDEX.sub("", metric)


def add_fold_means(scores: Mapping[str, float]) -> dict[str, float]:
    """Return `scores` with the mean of each metric that it holds only by fold index."""
    values_by_metric = defaultdict(list)
    for metric, value in scores.items():
        if (base_name := remove_fold_index(metric)) not in scores:
            values_by_metric[base_name].append(value)
    means = {metric: sum(values) / len(values) for metric, values in values_by_metric.items()}
    return {**scores, **means}


def find_training_metric(metric: str, metrics: Collection[str]) -> str | None:
    """Return the training counterpart of `metric` in `metrics`.

    >>> find_training_metric("val_loss", ["loss", "train_loss", "val_loss"])
    'train_loss'
    """
    base_words = _split_words(metric, exclude=(*_VALIDATION_WORDS, "test"))
    if base_words == _split_words(metric):
        return None
    matches = [name for name in metrics if _split_words(name, _TRAINING_WORDS) == base_words]
    return max(matches, key=len, default=None)


def is_test_metric(metric: str) -> bool:
    return "test" in _split_words(metric)


def downsample_curve(points: Sequence[tuple[int, float]]) -> list[list[float]]:
    """Return evenly spaced (step, value) `points`, plus the extremes. Number identical steps."""
    steps: Sequence[int] = [step for step, _ in points]
    values = [value for _, value in points]
    if len(set(steps)) == 1:
        steps = range(len(points))
    indices = {
        round(index * (len(points) - 1) / (MAX_CURVE_POINTS - 1))
        for index in range(MAX_CURVE_POINTS)
    }
    indices |= {values.index(min(values)), values.index(max(values))}
    return [[steps[index], float(f"{values[index]:.5g}")] for index in sorted(indices)]


def _split_words(metric: str, exclude: Collection[str] = ()) -> list[str]:
    """Return the lowercase words of the name `metric`, without those in `exclude`."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", metric).lower())
    return [word for word in words if word not in exclude]
