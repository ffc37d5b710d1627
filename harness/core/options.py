"""Typed config options. This module imports pydantic: keep it out of `--help` and of workers."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from harness.core.errors import InputError, suggest_choice


class Options(BaseModel):
    """Base class of the models whose fields are config keys.

    Validation is strict, so a tuple or enum field that is read from YAML needs
    `Field(strict=False)`. The `description` of a field completes the sentence "KEY must be ..." in
    its error message, and defaults to pydantic's wording. A validator may raise `InputError`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


def parse_options[T: Options](options_class: type[T], config: Any, prefix: str = "") -> T:
    """Validate the mapping `config`, whose keys the user writes after `prefix`, such as "split.".

    Raises:
        InputError: For the first error, with the code `unknown-key`, `missing-key` or
            `invalid-value`.
    """
    try:
        return options_class.model_validate(config)
    except ValidationError as error:
        # A misspelt key also causes a "missing" error, which is less informative.
        details = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
        raise _convert_error(details, options_class, config, prefix) from None


def _convert_error(details: Mapping[str, Any], model: Any, value: Any, prefix: str) -> InputError:
    """Return the `InputError` for pydantic's error `details` in `value`, the input of `model`."""
    key = prefix.removesuffix(".")
    rule = details["msg"].replace("Input should", "must").removeprefix("Value error, ")
    fields = {}
    for part in details["loc"]:
        # Other parts are list indices, or the tags of a union's members.
        if not isinstance(value, Mapping) or (part not in value and details["type"] != "missing"):
            break
        key = f"{key}.{part}".removeprefix(".")
        value = value.get(part)
        fields = {
            field.alias or name: field for name, field in getattr(model, "model_fields", {}).items()
        }
        model = None
        if part in fields:
            model = fields[part].annotation
            if fields[part].description:
                rule = f"must be {fields[part].description}"

    if details["type"] == "extra_forbidden":
        hint = suggest_choice(details["loc"][-1], fields)
        return InputError(f"Unknown key {key}. {hint}", code="unknown-key")
    if details["type"] == "missing":
        return InputError(f"{key} is required.", code="missing-key")
    if details["type"] == "model_type":
        rule = "must be a mapping"
    if not rule.startswith("must"):
        rule = f"is invalid ({rule})"
    return InputError(f"{key} {rule}, got {value!r}.", code="invalid-value")
