"""Program output loses its secrets and keeps its meaning."""

import json
from urllib.parse import quote

import pytest

from ncu_mcp.safe_text.privacy import redact_output
from tests.safe_text.made_up import leaked, logs, lost

LOGS = [*logs("first.txt"), *logs("second.txt")]


@pytest.mark.parametrize(("log", "secrets"), LOGS, ids=range(len(LOGS)))
def test_a_log_loses_its_secrets_and_nothing_else(log, secrets):
    shown = redact_output(log)
    assert (leaked(secrets, shown), lost(log, secrets, shown)) == ([], [])


@pytest.mark.parametrize(
    ("value", "text", "shown"),
    [
        ("4096", "N is 4096, not 40960 or 0.4096", "N is <hidden>, not 40960 or 0.4096"),
        ("cuda", "cuda: cudaMalloc in cuda_runtime.h", "<hidden>: cudaMalloc in cuda_runtime.h"),
        ("node7", "node7_rank0.log on node72", "<hidden>_rank0.log on node72"),
        ("n01", "running on n01", "running on <hidden>"),
        ("gpu7.rack2.example", "running on gpu7", "running on <hidden>"),
        ("hunter22", "xhunter22y", "x<hidden>y"),
        ("false", "assertion is false", "assertion is false"),
        ("1", "exit code 1", "exit code 1"),
        ("token", "token: abcdef", "<hidden>: <hidden>"),
        ("hidden", "hidden, password=abcdef", "<hidden>, password=<hidden>"),
    ],
)
def test_a_known_value_is_hidden_where_it_could_identify_something(value, text, shown):
    assert redact_output(text, [value]) == shown


@pytest.mark.parametrize("printed", [repr, json.dumps, quote, lambda v: v.replace("\n", "\n> ")])
def test_a_known_value_is_hidden_however_it_is_escaped(printed):
    value = 'first "half"\nsecond\\half'
    assert "half" not in redact_output(printed(value), [value])


def test_a_named_secret_is_hidden_where_it_comes_again():
    assert redact_output("password=hunter22\nrefused hunter22").endswith("refused <hidden>")
