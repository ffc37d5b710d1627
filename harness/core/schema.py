"""Explicit JSON keys for records that are stored, or printed as documented JSON.

Declare such a record with `stored_record`, and each of its fields with `stored_as`. An attribute
can then be renamed freely, but its key never changes. Readers ignore unknown keys and use the
default for absent ones, so a new field with a default needs no new version in `migrations`.
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field
from functools import cache
from typing import Any, dataclass_transform

from harness.core.migrations import Format


def stored_as(
    key: str,
    *,
    default: Any = MISSING,
    default_factory: Callable[[], Any] | Any = MISSING,
    compare: bool = True,
    exclude: bool = False,
) -> Any:
    """Declare a dataclass field whose JSON key is `key`.

    `default`, `default_factory` and `compare` are those of `dataclasses.field`. With `exclude`, the
    field is read but never written.
    """
    return field(
        default=default,
        default_factory=default_factory,
        compare=compare,
        metadata={"alias": key, "exclude": exclude},  # pydantic reads these as `Field` arguments
    )


@dataclass_transform(frozen_default=True, field_specifiers=(stored_as,))
def stored_record[T](record_class: type[T]) -> type[T]:
    """Make `record_class` a frozen dataclass whose fields are declared with `stored_as`."""
    return dataclass(frozen=True)(record_class)


def dump_record(record: Any, stored_format: Format | None = None) -> dict[str, Any]:
    """Convert `record` to a dict with its stored keys, and the version of `stored_format`."""
    # Serializer warnings only report equivalent containers, such as a list in place of a tuple.
    adapter = _get_adapter(type(record))  # type: ignore[arg-type]
    document = adapter.dump_python(record, by_alias=True, warnings=False)
    if stored_format is None:
        return document
    return {"format": stored_format.version, **document}


def load_record[T](record_class: type[T], document: Mapping[str, Any]) -> T:
    """Validate `document` as a `record_class`. Raises pydantic's `ValidationError`."""
    return _get_adapter(record_class).validate_python(document)  # type: ignore[arg-type]


@cache
def _get_adapter(record_class: type) -> Any:
    from pydantic import TypeAdapter  # deferred: `--help` and worker start-up import the records

    return TypeAdapter(record_class)
