import gzip
import io
import json
import pickle
import zipfile

import pytest

from harness.core.redaction import Redactor, find_secrets, is_secret
from harness.core.run import JobResult, LoggedData

SECRET = "literal4key8value"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("api_key", "abc"),
        ("llm.apiKey", SECRET),
        ("db.password", "letmein"),
        ("password", 123456),
        ("PGPASSWORD", "postgres"),
        ("client_secret", SECRET),
        ("AWS_SECRET_ACCESS_KEY", "/wJalrXUtnFEMI/K7MDENG"),
        ("hf_token", "hf_abcdefgh"),
        ("token", "hunter2"),
        ("openai_key", SECRET),
        ("headers.X-Api-Key", SECRET),
        ("header", f"Bearer {SECRET}"),
    ],
)
def test_is_secret_detects_credentials(key, value):
    assert is_secret(key, value)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("max_tokens", 100_000),
        ("tokenizer", "bert-base-uncased"),
        ("token_pattern", r"\b\w\w+\b"),
        ("token", "word"),
        ("pad_token", "endoftext"),
        ("image_token", "<|image_1|>"),
        ("sort_key", "created_at"),
        ("metric_key", "val_top1_accuracy"),
        ("use_auth_token", True),
        ("api_key", None),
        ("api_key", "${oc.env:API_KEY}"),
        ("api_key_env", "OPENAI_API_KEY"),
        ("credentials", "keys/service.json"),
        ("PWD", "/home/someone"),
        ("bypass", "residual1"),
        ("sha256", "9f86d081884c7d659a2feaa0c55ad015"),
    ],
)
def test_is_secret_ignores_ordinary_settings(key, value):
    assert not is_secret(key, value)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://reader:p@ss/word@db.invalid/sales", ["p@ss/word"]),
        ("redis://:letmein@cache.invalid", ["letmein"]),
        (f"https://{SECRET}@git.invalid/a.git", [SECRET]),
        (f"https://api.invalid/v1?limit=5&api_key={SECRET}", [SECRET]),
        (f"Server=db.invalid;UID=reader;PWD={SECRET};", [SECRET]),
        ("https://example.invalid:8080/users/@me", []),
        ("ssh://git@example.invalid/a.git", []),
        ("postgresql://reader:${oc.env:PASSWORD}@db.invalid", []),
    ],
)
def test_find_secrets_in_connection_string(url, expected):
    assert list(find_secrets({"source": url})) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("+llm.api_key=abc", "+llm.api_key=***"),
        ("max_tokens=4096", "max_tokens=4096"),
        ("cannot open mysql://me:abc@db.invalid/x", "cannot open mysql://me:***@db.invalid/x"),
        ("login with test, latest", "login with ***, latest"),
        (json.dumps(['quo"te-\u00e9']), '["***"]'),
    ],
)
def test_text_masks_only_secrets(text, expected):
    assert Redactor(["test", 'quo"te-\u00e9']).redact_text(text) == expected


@pytest.mark.parametrize(
    ("name", "value", "is_masked", "keeps_model"),
    [
        ("DATA_DIR", "data", False, True),
        ("DATA_DIR", "/mnt/tables", False, True),
        ("DEVICE", "cuda:0", False, True),
        ("TARGET", "sale_price_2020", True, True),
        ("MY_TOKEN", "abcdefghij", True, False),
        ("SERVICE", SECRET, True, False),
    ],
)
def test_environment_value_classification(name, value, is_masked, keeps_model):
    redactor = Redactor()
    redactor.add_environment({name: value})

    result = redactor.redact_result(JobResult(model=pickle.dumps(value), traceback=value))

    assert (result.traceback == "***") is is_masked
    assert (result.model is not None) is keeps_model


def test_logged_credential_is_masked_in_params_and_files():
    logged = LoggedData("", {"api_key": SECRET, "rate": "0.1"}, {}, {})

    result = Redactor().redact_result(JobResult(logged=logged, files={"a.json": SECRET.encode()}))

    assert result.logged.params == {"api_key": "***", "rate": "0.1"}
    assert result.files == {"a.json": b"***"}


def test_redacted_pickle_loads():
    content = Redactor([SECRET]).redact_file(pickle.dumps({"key": SECRET, "rate": 0.1}))

    assert pickle.loads(content) == {"key": "*" * len(SECRET), "rate": 0.1}


def test_redacted_zip_passes_checksums():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as target:
        target.writestr("config.txt", SECRET)
        target.writestr("weights.bin", b"\0\1")

    redacted = zipfile.ZipFile(io.BytesIO(Redactor([SECRET]).redact_file(archive.getvalue())))

    assert [redacted.read(name) for name in redacted.namelist()] == [b"***", b"\0\1"]


def test_redacted_gzip_decompresses():
    content = Redactor([SECRET]).redact_file(gzip.compress(SECRET.encode()))

    assert gzip.decompress(content) == b"***"
