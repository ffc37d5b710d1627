"""Random tables that should trigger an audit rule, and similar ones that should not.

The target is `y`.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from numpy.random import Generator

NOTE_WORDS = (
    *("call", "customer", "asked", "about", "bill", "plan", "service", "phone"),
    *("late", "slow", "price", "store", "visit"),
)


def _draw_row_count(random: Generator) -> int:
    return int(random.choice([200, 500, 1500]))


def _make_features(random: Generator, row_count: int) -> pd.DataFrame:
    return pd.DataFrame(random.normal(size=(row_count, random.integers(3, 9))).round(3)).add_prefix(
        "x"
    )


def _add_target(random: Generator, table: pd.DataFrame, signal: pd.Series) -> pd.DataFrame:
    """Add `signal` with noise to `table`, as a number or thresholded into two classes."""
    y = signal + random.normal(size=len(table))
    is_yes = y > np.quantile(y, random.choice([0.5, 0.8]))
    return table.assign(y=y.round(3) if random.random() < 0.5 else np.where(is_yes, "yes", "no"))


def _draw_dates(random: Generator, row_count: int, span: int) -> pd.DatetimeIndex:
    return pd.Timestamp("2020-01-01") - pd.to_timedelta(random.integers(span, size=row_count), "D")


def make_independent_rows(random: Generator) -> pd.DataFrame:
    table = _make_features(random, _draw_row_count(random))
    return _add_target(random, table, table.x0)


def make_duplicates(random: Generator) -> pd.DataFrame:
    table = make_independent_rows(random)
    duplicates = table.sample(frac=random.choice([0.1, 0.5, 2]), replace=True, random_state=random)
    return pd.concat([table, duplicates]).sample(frac=1, random_state=random)


def make_oversampled_class(random: Generator) -> pd.DataFrame:
    table = _make_features(random, _draw_row_count(random))
    table["y"] = table.x0 + random.normal(size=len(table)) > 1.8
    duplicates = table[table.y].sample(
        (~table.y).sum() - table.y.sum(), replace=True, random_state=random
    )
    return pd.concat([table, duplicates])


def make_coarse_columns(random: Generator) -> pd.DataFrame:
    """Correlated ratings on a short scale, so that many rows are equal by chance."""
    row_count = _draw_row_count(random)
    ratings = random.normal(size=(row_count, random.integers(2, 9))) + random.normal(
        size=(row_count, 1)
    )
    table = pd.DataFrame(ratings.round().clip(-1, random.integers(3))).add_prefix("x")
    return _add_target(random, table, table.x0)


def _make_subjects(random: Generator, name: str) -> pd.DataFrame:
    people = make_independent_rows(random).iloc[: random.choice([30, 80, 200])]
    table = people.loc[np.repeat(people.index, random.integers(2, 12, len(people)))].copy()
    measures = table.columns[:-1]
    table[measures] += (random.normal(size=table[measures].shape) * 0.3).round(3)
    labels = random.permutation(9000)[table.index] + 1000
    table.insert(0, name, labels if random.random() < 0.5 else [f"A{n}" for n in labels])
    return table.sample(frac=1, random_state=random) if random.random() < 0.5 else table


def make_named_subjects(random: Generator) -> pd.DataFrame:
    return _make_subjects(random, random.choice(["patient_id", "Subject", "userID", "device_id"]))


def make_unnamed_subjects(random: Generator) -> pd.DataFrame:
    return _make_subjects(random, random.choice(["tag", "Proband", "plot"]))


def make_uninformative_key(random: Generator) -> pd.DataFrame:
    """A repeating key whose rows are independent."""
    table = make_independent_rows(random)
    return table.assign(customer_id=random.integers(len(table) // 5, size=len(table)))


def make_store_codes(random: Generator) -> pd.DataFrame:
    table = _make_features(random, _draw_row_count(random))
    store = random.integers(max(25, len(table) // 30), size=len(table))
    name = random.choice(["store_id", "ProductID", "shop_code"])
    table[name] = store + 100 if name == "shop_code" else [f"S{n}" for n in store]
    return _add_target(random, table, table.x0 + 2 * random.normal(size=store.max() + 1)[store])


def make_dated_walk(random: Generator) -> pd.DataFrame:
    table = _make_features(random, _draw_row_count(random))
    dates = pd.date_range(
        "1900-01-01", periods=len(table), freq=random.choice(["h", "D", "B", "W"])
    )
    table[random.choice(["date", "when", "Datum"])] = dates
    table = _add_target(random, table, table.x0 + random.normal(0, 0.4, len(table)).cumsum())
    return table.sample(frac=1, random_state=random) if random.random() < 0.5 else table


def make_daily_panel(random: Generator) -> pd.DataFrame:
    """Several sites, seen on the same days, under a common drift."""
    site_count = random.integers(3, 8)
    day_count = _draw_row_count(random) // 3
    table = _make_features(random, site_count * day_count)
    site, day = np.divmod(np.arange(len(table)), day_count)
    table = table.assign(
        site=[f"s{n}" for n in site], date=pd.date_range("2020", periods=day_count)[day]
    )
    drift = random.normal(0, 0.4, day_count).cumsum()[day]
    return _add_target(random, table, table.x0 + drift + 2 * random.normal(size=site_count)[site])


def make_uninformative_date(random: Generator) -> pd.DataFrame:
    table = make_independent_rows(random)
    return table.assign(date=pd.date_range("2020-01-01", periods=len(table)))


def make_birth_dates(random: Generator) -> pd.DataFrame:
    """The target grows with the time since a date, which does not order the rows."""
    table = _make_features(random, _draw_row_count(random))
    dates = _draw_dates(random, len(table), 20_000)
    table[random.choice(["birth_date", "DOB", "hired", "d1"])] = dates
    return _add_target(random, table, table.x0 + (2020 - dates.year.to_numpy()) / 10)


def make_missing_codes(random: Generator) -> pd.DataFrame:
    table = _make_features(random, _draw_row_count(random))
    table["y"] = (table.x0 + random.normal(size=len(table))).round(3)
    is_missing = random.random(len(table)) < random.choice([0.03, 0.1, 0.3])
    code = random.choice([-999, -9999, -99, 9999, -200])
    # In the target, a shorter code is ambiguous, and loading raises an error.
    names = ["x0", "y"] if abs(code) >= 999 else ["x0"]
    table.loc[is_missing, random.choice(names)] = code
    return table


def make_code_like_values(random: Generator) -> pd.DataFrame:
    """Real values that resemble missing-value codes: a cap, a price, a step of a scale."""
    table = make_independent_rows(random)
    return table.assign(
        age=np.minimum(random.integers(18, 110, len(table)), 99),
        price=random.choice([199, 299, 499, 799, 999], len(table)),
        change=random.integers(-1, 4, len(table)),
    )


def make_exact_leak(random: Generator) -> pd.DataFrame:
    table = _make_features(random, _draw_row_count(random))
    a, b = random.integers(3, size=(2, len(table)))
    return [
        table.assign(y=table.x0 + 2 * table.x1),
        table.assign(y=table.x0 > 0),
        table.assign(a=[f"a{n}" for n in a], b=b, y=[f"g{n}" for n in 3 * a + b]),
    ][random.integers(3)]


def _make_class_codes(random: Generator, row_count: int) -> np.ndarray:
    class_count = random.integers(5, 13)
    return random.choice(class_count, row_count, p=random.dirichlet(np.full(class_count, 8)))


def make_one_hot_leak(random: Generator) -> pd.DataFrame:
    """The target is one column of a one-hot block, the encoded class, or the OR of many flags."""
    table = _make_features(random, 2 * _draw_row_count(random))
    codes = _make_class_codes(random, len(table))
    indicators = pd.get_dummies(codes, prefix="kind", dtype=int).drop(columns="kind_0")
    flags = pd.DataFrame(random.random((len(table), 6)) < 0.04).add_prefix("fault")
    variants = [
        indicators.assign(y=(codes == 0).astype(int)),
        indicators.replace({0: "no", 1: "yes"}).assign(y=np.where(codes == 0, "other", "known")),
        indicators.assign(y=[f"class {code}" for code in codes]),
        flags.assign(y=flags.any(axis=1)),
    ]
    return table.join(variants[random.integers(len(variants))])


def make_total_leak(random: Generator) -> pd.DataFrame:
    """The target is the sum of 6 to 14 columns."""
    table = _make_features(random, _draw_row_count(random))
    scores = pd.DataFrame(random.integers(20, size=(len(table), random.integers(6, 15))))
    return table.join(scores.add_prefix("score")).assign(y=scores.sum(axis=1))


def make_one_hot_features(random: Generator) -> pd.DataFrame:
    """A one-hot block with a strong effect, and sparse flags without any."""
    table = _make_features(random, _draw_row_count(random))
    codes = _make_class_codes(random, len(table))
    flags = pd.DataFrame(random.random((len(table), 60)) < 0.02, dtype=int).add_prefix("flag")
    table = table.join([pd.get_dummies(codes, prefix="kind", dtype=int), flags])
    return _add_target(random, table, table.x0 + 2 * random.normal(size=codes.max() + 1)[codes])


def make_strong_predictor(random: Generator) -> pd.DataFrame:
    table = _make_features(random, _draw_row_count(random))
    return _add_target(random, table, random.choice([3, 6, 10]) * (table.x0 + table.x1))


def _make_notes(random: Generator, keywords: Iterable[str]) -> list[str]:
    return [
        " ".join(random.permutation([*random.choice(NOTE_WORDS, 8), word])) for word in keywords
    ]


def make_text_leak(random: Generator) -> pd.DataFrame:
    """A text quotes the target in all or most rows, or has a word for only one class."""
    table = make_independent_rows(random)
    keywords = table.y.astype("str").str.upper()
    variant = random.integers(3)
    if variant == 1:
        keywords = keywords.mask(random.random(len(table)) < 0.25, "")
    if variant == 2 and table.y.nunique() == 2:
        keywords = keywords.map({"YES": "(refunded)", "NO": ""})
    return table.assign(note=_make_notes(random, keywords))


def make_predictive_text(random: Generator) -> pd.DataFrame:
    """Sentiment words that agree with the class in 90% of the rows."""
    table = _make_features(random, _draw_row_count(random))
    is_positive = random.random(len(table)) < 0.5
    is_praise = is_positive ^ (random.random(len(table)) < 0.1)
    praise = random.choice(["good", "great", "fine"], len(table))
    complaints = random.choice(["bad", "poor", "rude"], len(table))
    notes = _make_notes(random, np.where(is_praise, praise, complaints))
    return table.assign(note=notes, y=np.where(is_positive, "good", "bad"))


def make_near_duplicates(random: Generator) -> pd.DataFrame:
    """Perturbed copies of some or all rows, in columns of different scales."""
    table = make_independent_rows(random)
    numeric_names = table.columns[:-1]
    table["color"] = random.choice(["red", "green", "blue"], len(table))
    duplicates = table.sample(frac=random.choice([0.3, 1, 4]), replace=True, random_state=random)
    table = pd.concat([table, duplicates])
    noise = random.normal(0, random.choice([0.003, 0.01, 0.03]), table[numeric_names].shape)
    scales = 10.0 ** random.integers(3, size=len(numeric_names))
    table[numeric_names] = ((table[numeric_names] + noise) * scales).round(4)
    return (
        table.sample(frac=1, random_state=random) if random.random() < 0.5 else table.sort_index()
    )


def make_clusters(random: Generator) -> pd.DataFrame:
    """Independent rows from a few tight clusters, in skewed and rounded columns."""
    table = _make_features(random, _draw_row_count(random))
    centers = random.normal(0, 8, (random.integers(2, 9), table.shape[1]))
    table += centers[random.integers(len(centers), size=len(table))]
    return _add_target(random, np.exp(table / 8).round(random.choice([1, 3])), table.x0 / 4)


def make_collinear_features(random: Generator) -> pd.DataFrame:
    """Columns that all measure one quantity, so that neighbouring rows are very close."""
    table = _make_features(random, _draw_row_count(random))
    size = random.normal(size=(len(table), 1))
    table = (table * random.choice([0.001, 0.05]) + size).round(4)
    return _add_target(random, table, 3 * table.x0)


def make_ordered_walk(random: Generator) -> pd.DataFrame:
    """A random walk in row order, with no time column; in half of the tables, with a counter."""
    table = _make_features(random, _draw_row_count(random))
    if random.random() < 0.5:
        table["meter"] = random.uniform(0, 2, len(table)).cumsum().round(3)
    return _add_target(random, table, table.x0 + random.normal(0.01, 0.5, len(table)).cumsum())


def make_sorted_by_target(random: Generator) -> pd.DataFrame:
    """Sorted by the target or class, overall or within a category."""
    table = make_independent_rows(random)
    table["site"] = random.choice(list("abcdefghijkl")[: random.integers(2, 13)], len(table))
    sort_keys = [["y"], ["site", "y"]][random.integers(2)]
    return table.sort_values(sort_keys, ascending=bool(random.integers(2)))


def make_sorted_by_feature(random: Generator) -> pd.DataFrame:
    """Sorted by a feature with a linear, curved, periodic or stepped effect."""
    table = _make_features(random, _draw_row_count(random))
    effects = [2 * table.x0, table.x0**2, 2 * np.sin(3 * table.x0), 3 * (table.x0 > 0.3)]
    return _add_target(random, table, effects[random.integers(4)] + table.x1).sort_values("x0")


def make_sorted_by_category(random: Generator) -> pd.DataFrame:
    table = _make_features(random, _draw_row_count(random))
    codes = np.sort(random.integers(random.choice([3, 20]), size=len(table)))
    table["kind"] = [f"kind {chr(ord('a') + code)}" for code in codes]
    return _add_target(random, table, table.x0 + random.normal(size=codes.max() + 1)[codes])


def make_year_panel(random: Generator) -> pd.DataFrame:
    """Entities by year, each a random walk; 10% of rows are missing."""
    shape = (random.choice([40, 100]), random.choice([6, 10, 25]))
    entities, periods = np.indices(shape).reshape(2, -1)
    table = _make_features(random, len(entities))
    table[random.choice(["Country", "firm", "Entity"])] = [f"name {code}" for code in entities]
    table[random.choice(["Year", "fiscal_year", "season"])] = 1990 + periods
    steps = random.normal(random.choice([0, 0.3]), 1, shape)
    levels = steps.cumsum(axis=1) + random.normal(0, 2, (shape[0], 1))
    table["y"] = (table.x0 + levels.ravel() + random.normal(0, 0.5, len(table))).round(3)
    table = table.sample(frac=0.9, random_state=random)
    return table if random.random() < 0.5 else table.sort_index()


def make_static_panel(random: Generator) -> pd.DataFrame:
    """Entities by year, each with a constant level and independent noise."""
    table = make_year_panel(random)
    entities = pd.factorize(table.iloc[:, -3])[0]
    return _add_target(random, table, table.x0 + random.normal(size=entities.max() + 1)[entities])


def make_year_feature(random: Generator) -> pd.DataFrame:
    """A year that describes the item, such as a car's model year, and is no panel's period."""
    table = _make_features(random, _draw_row_count(random))
    table["make"] = random.choice(list("abcdefghijklmnopqrst"), len(table))
    table["year"] = random.integers(2000, 2020, len(table))
    return _add_target(random, table, table.x0 + (table.year - 2010) / 3)


def make_products(random: Generator) -> pd.DataFrame:
    """A product code whose rows share a weight and a price."""
    product_count = _draw_row_count(random) // 4
    products = random.permutation(np.repeat(np.arange(product_count), 5))
    table = _make_features(random, product_count).iloc[products].reset_index(drop=True)
    table["x0"] += random.normal(0, 0.01, len(table)).round(4)
    name = random.choice(["Item_Identifier", "StockCode", "UPC", "part_number", "sold_product"])
    table[name] = [f"FD{product:03}" for product in products]
    table["outlet"] = random.choice(list("ABCDEFGH"), len(table))
    return _add_target(random, table, table.x0)


# Each kind of table, with the rule that must act on it.
KINDS: dict[str, tuple[Callable[[Generator], pd.DataFrame], str | None]] = {
    "copies": (make_duplicates, "split-by-copies"),
    "an oversampled class": (make_oversampled_class, "split-by-copies"),
    "subjects, named as such or as an ID": (make_named_subjects, "split-by-group"),
    "subjects under another name": (make_unnamed_subjects, "split-by-group"),
    "store or product codes": (make_store_codes, "key-as-category"),
    "a random walk": (make_dated_walk, "split-by-time"),
    "a panel with drift": (make_daily_panel, "split-by-time"),
    "missing codes": (make_missing_codes, "missing-code"),
    "a leak": (make_exact_leak, "leak"),
    "one-hot labels or flags": (make_one_hot_leak, "leak"),
    "a total of many columns": (make_total_leak, "leak"),
    "the label in a text": (make_text_leak, "leak"),
    "near-duplicates": (make_near_duplicates, "split-by-copies"),
    "entities by year": (make_year_panel, "split-by-time"),
    "one-hot features": (make_one_hot_features, None),
    "strong predictors": (make_strong_predictor, None),
    "predictive text": (make_predictive_text, None),
    "collinear features": (make_collinear_features, None),
    "sorted by the target or class": (make_sorted_by_target, None),
    "sorted by a feature": (make_sorted_by_feature, None),
    "sorted by a category": (make_sorted_by_category, None),
    "entities by year, without drift": (make_static_panel, None),
    "a model year": (make_year_feature, None),
    "product codes with attributes": (make_products, None),
    "independent rows": (make_independent_rows, None),
    "a few coarse columns": (make_coarse_columns, None),
    "a key without effect": (make_uninformative_key, None),
    "a date without effect": (make_uninformative_date, None),
    "dates of birth or hire": (make_birth_dates, None),
    "caps and round prices": (make_code_like_values, None),
}
# The kinds on which the rules are known to err for some seeds.
HARD_KINDS = {
    "a random walk in row order": (make_ordered_walk, "split-by-time"),
    "tight clusters, rounded": (make_clusters, None),
}
