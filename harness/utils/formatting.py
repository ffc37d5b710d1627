"""Formatting of numbers and lists for messages and reports."""

import math
from collections.abc import Sequence


def format_number(value: float, digits: int = 4) -> str:
    """Format the score `value` with about `digits` significant digits.

    >>> [format_number(x) for x in (0.97312, -200540.3, 12.3456, 0.00001234, 0.0)]
    ['0.9731', '-200,540', '12.35', '1.23e-05', '0.0000']
    """
    magnitude = abs(value)
    if math.isnan(value):
        return "-"
    if magnitude >= 1e9 or 1e-12 < magnitude < 1e-3:
        return f"{value:.3g}"
    if magnitude >= 1000:
        return f"{value:,.0f}"
    return f"{value:.{digits - 2 if magnitude >= 10 else digits}f}"


def format_signed(value: float) -> str:
    """Format `value` like `format_number`, with a plus sign if it is positive."""
    return f"+{format_number(value)}" if value > 0 else format_number(value)


def format_interval(interval: Sequence[float] | None) -> str:
    return " to ".join(map(format_number, interval or ())) or "-"


def format_quantity(value: float) -> str:
    """Format `value` with three significant digits, or as an integer if it is large.

    >>> [format_quantity(x) for x in (42.678, 0.04321, 15234.7)]
    ['42.7', '0.0432', '15,235']
    """
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage, with enough digits not to round to 0% or 100%.

    >>> [format_percent(x) for x in (0.556, 0.0016, 0.99995, 1.0, 0.0)]
    ['56%', '0.2%', '99.995%', '100%', '0%']
    """
    distance = min(abs(fraction), abs(1 - fraction))
    if not 1e-7 < distance < 0.01:
        return f"{fraction:.0%}"
    return f"{round(100 * fraction, -math.floor(math.log10(100 * distance))):g}%"


def format_count(count: int, noun: str) -> str:
    """Format `count` and `noun`, which is made plural unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Sequence[str], max_items: int = 4) -> str:
    """Join the first `max_items` of `items` as a phrase, followed by a count of the rest.

    >>> format_list(["a", "b", "c"]), format_list(["a", "b", "c", "d"], 2)
    ('a, b and c', 'a, b and 2 more')
    """
    if len(items) > max_items:
        items = [*items[:max_items], f"{len(items) - max_items:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
