"""Detects credentials in configs and in the environment, and masks them before they are stored."""

import gzip
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote, unquote

from harness.core.run import JobResult, LoggedData

MASK = "***"
MIN_SECRET_LENGTH = 4  # a shorter secret is masked only under its own key
MAX_ARCHIVE_MEMBER_BYTES = 2**28

# These match the end of a key in snake case.
_CREDENTIAL_KEY = re.compile(
    r"(passw(or)?d|pass_?phrase|secret|authorization|"
    r"(api|access|secret|private|account|license|subscription|encryption|signing)_?key(_id)?)s?$"
)
_AMBIGUOUS_KEY = re.compile(r"(^|_)(token|auth|pass|pwd|credentials?|sig|signature|cookie)$")
_VOCABULARY_TOKEN_KEY = re.compile(r"(^|_)(pad|[bes]os|unk|oov|sep|cls|mask|start|end|stop)_token$")

_PREFIXED_TOKEN = re.compile(r"(Bearer |sk-|gh[opsu]_|github_pat_|glpat-|xox[abp]-)[\w.~+/=-]{16,}")
_RANDOM_STRING = re.compile(r"(?=(?:[A-Za-z]*\d){2})(?=\d*[A-Za-z])[A-Za-z\d]{16,}")
_ORDINARY_VALUE = re.compile(r"[A-Za-z][a-z]{,11}(:\d+)?|[\d.,e-]{,7}|(~|\.{,2})/\S*")
_FILE_PATH = re.compile(r"[\w~./-]*\.(json|pem|txt|ya?ml)")
_URL_PASSWORD = re.compile(r"(://[^\s/:@'\"]*:)(?!\d+/)([^\s'\"]+)(?=@)")
_URL_TOKEN = re.compile(r"https?://([^\s/:@]+)@")
_ASSIGNMENT = re.compile(r"(?<![\w-])([\w-]+)=([^\s&;]+)")  # in a query or a connection string
_OVERRIDE = re.compile(r"[+~]*([\w./@-]+)=(.+)")


def is_secret(key: str, value: object) -> bool:
    """Return whether `value` is a credential, given the config key or variable name `key`.

    >>> is_secret("db.password", "letmein"), is_secret("sort_key", "created_at")
    (True, False)
    """
    if type(value) not in (str, int):
        return False
    text = str(value)
    if not text or "${" in text or _FILE_PATH.fullmatch(text):
        return False
    name = _to_snake_case(key)
    if _CREDENTIAL_KEY.search(name):
        return isinstance(value, str) or len(text) >= MIN_SECRET_LENGTH
    if _AMBIGUOUS_KEY.search(name) and not _VOCABULARY_TOKEN_KEY.search(name):
        is_credential_like = _is_distinctive(text) and not text.startswith(("<", "[", "/"))
        return text.startswith(MASK) or (isinstance(value, str) and is_credential_like)
    if name.endswith("key") and _RANDOM_STRING.search(text):
        return True
    return bool(_PREFIXED_TOKEN.fullmatch(text))


def find_secrets(node: Any, key: str = "") -> list[str]:
    """Return the credentials in the config `node`, whose key is `key`."""
    # This runs for each value of each job, and a tuple of types is three times as fast as a union.
    if isinstance(node, (str, int)):
        return list(_find_scalar_secrets(key, node))
    secrets: list[str] = []
    if isinstance(node, (dict, Mapping)):
        for child_key, child in node.items():
            if isinstance(child, (str, int)):
                secrets += _find_scalar_secrets(str(child_key), child)
            elif child is not None:
                secrets += find_secrets(child, str(child_key))
    elif isinstance(node, (list, tuple)):
        for child in node:
            secrets += find_secrets(child, key)
    return secrets


@lru_cache(maxsize=4096, typed=True)  # a sweep's jobs have most values in common
def _find_scalar_secrets(key: str, value: str | int) -> tuple[str, ...]:
    text = str(value)
    if is_secret(key, value):
        if text.startswith(("Bearer ", "Basic ")):
            return text, text.partition(" ")[2]
        return (text,)
    embedded = [password for _, password in _URL_PASSWORD.findall(text)]
    embedded += _URL_TOKEN.findall(text)
    embedded += [item for name, item in _ASSIGNMENT.findall(text) if is_secret(name, item)]
    return tuple(secret for secret in embedded if "${" not in secret)


class Redactor:
    """Masks the `secrets` that it is given, and those that are added later."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = set(secrets)
        # Environment values that may be private. They are masked in text, but allowed in a model.
        self._private_values: set[str] = set()

    def add_secrets(self, secrets: Iterable[str]) -> None:
        """Mask `secrets` from now on."""
        # A new set, since other threads may be iterating over the current one.
        self._secrets = self._secrets.union(secrets)

    def add_environment(self, variables: Mapping[str, str]) -> None:
        """Mask the values of `variables`, except ordinary settings: words, numbers and paths."""
        self.add_secrets(find_secrets(variables))
        for name, value in variables.items():
            if _ORDINARY_VALUE.fullmatch(value) or os.path.exists(value):  # noqa: PTH110
                continue
            is_key = name.lower().endswith("key") and re.search(r"\d", value)
            if is_key or _RANDOM_STRING.search(value):
                self.add_secrets([value])
            self._private_values = self._private_values | {value}

    def redact_text(self, text: str) -> str:
        """Mask known secrets and URL passwords in `text`, or its value if it is an override."""
        if (override := _OVERRIDE.fullmatch(text)) and is_secret(*override.groups()):
            return text[: override.start(2)] + MASK
        if pattern := _compile_text_pattern(frozenset(self._secrets | self._private_values)):
            text = pattern.sub(MASK, text)
        return _URL_PASSWORD.sub(_mask_url_password, text)

    def redact_config(self, node: Any, key: str = "") -> Any:
        """Return a masked copy of the config `node`, whose key is `key`."""
        if isinstance(node, Mapping):
            return {name: self.redact_config(child, str(name)) for name, child in node.items()}
        if isinstance(node, list):
            return [self.redact_config(child, key) for child in node]
        if is_secret(key, node):
            return MASK
        if isinstance(node, str) and key != "_target_":
            return self.redact_text(node)
        return node

    def redact_file(self, content: bytes) -> bytes:
        """Mask the secrets in `content`, so that its file format stays readable."""
        if content.startswith((b"PK\x03\x04", b"\x1f\x8b")) and self._get_binary_secrets():
            with suppress(zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError):
                return self._redact_archive(content)
        if b"\0" not in content:
            with suppress(UnicodeDecodeError):
                return self.redact_text(content.decode()).encode()
        for secret in self._get_binary_secrets():  # binary formats store lengths and offsets
            content = content.replace(secret, b"*" * len(secret))
        return content

    def redact_result(self, result: JobResult) -> JobResult:
        """Return `result` with its secrets masked, and without its model if that contains one."""
        if result.logged:
            self.add_secrets(find_secrets([result.logged.params, result.logged.tags]))
            result = replace(result, logged=self._redact_logged(result.logged))
        result = replace(
            result,
            error=result.error and self.redact_text(result.error),
            traceback=self.redact_text(result.traceback),
            warnings=tuple(map(self.redact_text, result.warnings)),
            files={path: self.redact_file(content) for path, content in result.files.items()},
        )
        model = result.model
        if model is None or not any(secret in model for secret in self._get_binary_secrets()):
            return result
        reason = "it contains a credential from the config or the environment"
        return replace(
            result,
            model=None,
            metadata=replace(result.metadata, no_model_reason=reason),
            warnings=(*result.warnings, f"ModelWarning: the model was not logged: {reason}."),
        )

    def _redact_logged(self, logged: LoggedData) -> LoggedData:
        params = self.redact_config(logged.params)
        return replace(logged, params=params, tags=self.redact_config(logged.tags))

    def _redact_archive(self, content: bytes) -> bytes:
        """Redact the members of the gzip or zip file `content`, whose checksums cover them."""
        if not content.startswith(b"PK"):
            member = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_ARCHIVE_MEMBER_BYTES)
            redacted = self.redact_file(member)
            if redacted == member or len(member) == MAX_ARCHIVE_MEMBER_BYTES:
                return content
            return gzip.compress(redacted)
        source = zipfile.ZipFile(io.BytesIO(content))
        redacted_members = {}
        for info in source.infolist():
            if info.file_size <= MAX_ARCHIVE_MEMBER_BYTES:
                member = source.read(info)
                if (redacted := self.redact_file(member)) != member:
                    redacted_members[info] = redacted
        if not redacted_members:
            return content
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w") as target:
            for info in source.infolist():
                target.writestr(info, redacted_members.get(info) or source.read(info))
        return output.getvalue()

    def _get_binary_secrets(self) -> list[bytes]:
        """Return the secrets that do not occur in binary data by chance, longest first."""
        secrets = sorted(filter(_is_distinctive, self._secrets), key=len, reverse=True)
        return [os.fsencode(secret) for secret in secrets]


def _mask_url_password(match: re.Match[str]) -> str:
    """Replace the password in a `match` of `_URL_PASSWORD`, unless it is an interpolation."""
    if "${" in match[2]:
        return match[0]
    return match[1] + MASK


def _is_distinctive(text: str) -> bool:
    """Return whether `text` is too long or too varied to be a common word or number."""
    is_mixed = not (text.isalpha() or text.isdigit())
    return len(text) >= 8 or (is_mixed and len(text) >= 6)


@cache
def _to_snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", key).lower()


@cache
def _compile_text_pattern(secrets: frozenset[str]) -> re.Pattern[str] | None:
    """Compile a pattern for `secrets`, as Python, JSON, YAML, URLs and overrides escape them."""
    variants = set()
    for secret in secrets:
        variants |= {secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], unquote(secret)}
        variants |= {quote(os.fsencode(secret), safe=""), secret.replace("'", "''")}
        variants |= {secret.replace("=", "\\="), *filter(_is_distinctive, secret.splitlines())}
    alternatives = []
    for variant in sorted(variants, key=len, reverse=True):
        if _is_distinctive(variant) and not (variant.isalpha() or variant.isdigit()):
            alternatives.append(re.escape(variant))
        elif len(variant) >= MIN_SECRET_LENGTH:  # it may also be part of a word or a number
            alternatives.append(rf"(?<![^\W_])(?<!\d\.){re.escape(variant)}(?![^\W_])")
    if not alternatives:
        return None
    return re.compile("|".join(alternatives))
