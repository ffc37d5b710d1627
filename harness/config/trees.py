"""Edit, flatten and hash configs that are plain nested dicts. No function mutates its input."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from harness.core.errors import InputError

Tree = dict[str, Any]
SCALAR_TYPES = (str, int, float, type(None))
MAX_SETTING_LENGTH = 400  # characters


def get_root_key(key: str) -> str:
    """Return the first component of the dotted `key`."""
    return key.partition(".")[0]


def set_value(tree: Any, key: str, value: Any) -> Any:
    """Return `tree` with the dotted `key` set to `value`. As in Hydra, mappings are merged."""
    head, _, rest = key.partition(".")

    def update_child(child: Any) -> Any:
        return set_value(child, rest, value) if rest else _merge_values(child, value)

    if isinstance(tree, list):
        if not head.isdigit() or int(head) >= len(tree):
            raise InputError(f"'{head}' is not an index of the list {tree}.", code="invalid-index")
        index = int(head)
        return [*tree[:index], update_child(tree[index]), *tree[index + 1 :]]
    if not isinstance(tree, dict):
        tree = {}
    return {**tree, head: update_child(tree.get(head))}


def _merge_values(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merge_values(old.get(key), value) for key, value in new.items()}
    return new


def remove_key(tree: Tree, key: str) -> Tree:
    """Return `tree` without the dotted `key`, which may be absent."""
    head, _, rest = key.partition(".")
    if not rest:
        return {name: value for name, value in tree.items() if name != head}
    if not isinstance(tree.get(head), dict):
        return tree
    return {**tree, head: remove_key(tree[head], rest)}


def iter_leaves(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each dotted key and value of `tree`. A list is a leaf unless it holds only mappings."""
    if isinstance(tree, list) and tree and all(isinstance(item, dict) for item in tree):
        tree = dict(enumerate(tree))
    if isinstance(tree, Mapping):
        for key, value in tree.items():
            dotted_key = f"{prefix}.{key}" if prefix else str(key)
            if isinstance(value, SCALAR_TYPES):  # avoids a generator for each leaf
                yield dotted_key, value
            else:
                yield from iter_leaves(value, dotted_key)
    else:
        yield prefix, tree


def to_canonical_json(value: Any) -> str:
    """Serialize `value` so that equal values give equal JSON, and 1, 1.0 and "1" differ."""
    return json.dumps(_stringify_keys(value), sort_keys=True, separators=(",", ":"))


def _stringify_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {repr(key): _stringify_keys(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_stringify_keys(item) for item in value]
    return value


def compute_digest(value: Any) -> str:
    """Hash the canonical JSON of `value`. Stored job identities depend on the exact result."""
    return hashlib.sha256(to_canonical_json(value).encode()).hexdigest()[:32]


def abbreviate_setting(value: Any) -> Any:
    """Return `value`, or its digest if it is a long list or string, such as inline rows."""
    if isinstance(value, (list, str)) and len(to_canonical_json(value)) > MAX_SETTING_LENGTH:
        return f"sha256:{compute_digest(value)}"
    return value


def format_assignment(key: str, value: Any) -> str:
    """Return `key` and `value` as they appear in the name of a job."""
    if isinstance(value, float):
        return f"{key}={value:.4g}"
    if isinstance(value, str):
        return f"{key}={value}"
    return f"{key}={to_canonical_json(value)}"
