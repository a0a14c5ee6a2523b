"""The options that the commands and the Python functions share, and the Kafka variables."""

import os
from datetime import timedelta

import click
import pandas as pd
import pytest

import spreadwatch
from spreadwatch.api.arguments import ReadKeywords, build_policy, parse_read_keywords
from spreadwatch.app.account_lists import read_account_list
from spreadwatch.app.connection_settings import ConnectionSettings
from spreadwatch.app.input_options import SOURCE_OPTIONS
from spreadwatch.app.live_policy import ReloadingPolicy
from spreadwatch.cli import options
from spreadwatch.core.policy import Policy
from spreadwatch.queries.dataset import VERDICT_DELAY

POST = {"id": "1", "user_id": "ann", "created_at": "2024-01-02T03:04:05Z", "text": "a claim"}


@click.command()
@options.source_options
@options.stored_source_options
@options.policy_options
def get_source_settings(source_settings, policy):
    return source_settings


@click.command()
@options.policy_options
def get_policy(policy):
    return policy


def parse_flags(flags):
    return get_source_settings.main(flags.split(), standalone_mode=False)


def test_every_source_option_has_a_static_type():
    assert ReadKeywords.__optional_keys__ == {option.name for option in SOURCE_OPTIONS}


def test_the_default_verdict_delay_is_the_one_used_in_training():
    assert parse_read_keywords({}).verdict_delay == VERDICT_DELAY


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("", {}),
        ("--incident flood --verdict-delay 0", {"incident": "flood", "verdict_delay": timedelta()}),
        ("--verdict-delay never", {"verdict_delay": None}),
        ("--match dam,river --match rain", {"match": ["dam", "river", "rain"]}),
        ("--column id=key --ignore note", {"columns": {"id": "key"}, "ignore": "note"}),
        ("--format csv --date-order dmy", {"format": "csv", "date_order": "dmy"}),
    ],
)
def test_flags_and_keywords_give_the_same_settings(flags, keywords):
    from_flags, from_keywords = parse_flags(flags), parse_read_keywords(keywords)
    from_flags.read_options.read_stored_events = from_keywords.read_options.read_stored_events
    assert from_flags == from_keywords


@pytest.mark.parametrize(
    "flags",
    [
        "--verdict-delay soon",
        "--column id",
        "--threshold nan",
        "--alert-roles ,",
        "--min-reposts 0",
        "--min-claims 1.5",
    ],
)
def test_an_invalid_flag_is_named(flags):
    with pytest.raises(click.BadParameter) as error_info:
        parse_flags(flags)
    assert f"'{flags.split()[0]}'" in error_info.value.format_message()


def test_an_invalid_variable_is_named(monkeypatch):
    monkeypatch.setenv("SPREADWATCH_ALERT_ROLES", "boss")
    with pytest.raises(click.BadParameter) as error_info:
        parse_flags("")
    assert "SPREADWATCH_ALERT_ROLES" in error_info.value.format_message()


def test_an_invalid_keyword_is_named():
    with pytest.raises(ValueError, match=r"^verdict_delay takes a duration.*not 'soon'"):
        parse_read_keywords({"verdict_delay": "soon"})


@pytest.mark.parametrize(
    ("cells", "message_pattern"),
    [
        ({"created_at": "01/02/2024 10:00"}, "pass date_order=$"),
        ({"Parent ID": 1.7e18}, "pass ignore='Parent ID' to"),
        ({"parent_id": "--encoding x"}, "holds '--encoding x'.*columns={'parent_id': 'COLUMN'}"),
    ],
)
def test_a_python_error_suggests_keywords_and_quotes_the_input_unchanged(cells, message_pattern):
    with pytest.raises(spreadwatch.SpreadwatchError, match=message_pattern):
        spreadwatch.open_source(pd.DataFrame([POST | cells]))


@pytest.mark.parametrize("suffix", ["PARTITIONS", "SESSION_SECONDS", "TLS"])
def test_an_invalid_kafka_variable_is_named(monkeypatch, suffix):
    monkeypatch.setenv(f"SPREADWATCH_KAFKA_{suffix}", "-1")
    with pytest.raises(click.BadParameter) as error_info:
        ConnectionSettings(None, None, "test").create_broker()
    assert f"SPREADWATCH_KAFKA_{suffix}" in error_info.value.format_message()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("@Ann_News  # the desk", {"ann_news"}),
        ("# a comment", set()),
        ('501,"ann";bo', {"501", "ann", "bo"}),
        ("@ann @bo", {"ann", "bo"}),
        ("https://x.com/Ann?s=20#top", {"ann"}),
        ("x.com/ann/status/12 # a post", {"ann"}),
        ("https://bsky.app/profile/did:plc:ann", {"did:plc:ann"}),
        ("https://m.example/@ann", {"ann@m.example", "ann"}),
        ("u/ann-b", {"ann-b"}),
        ("\u202a@人民日报\u202c", {"人民日报"}),
    ],
)
def test_a_line_of_an_account_list_gives_its_ids_and_handles(tmp_path, caplog, line, expected):
    (path := tmp_path / "accounts").write_text(line)
    assert {name for name in read_account_list(path) if "/" not in name} == expected
    assert not caplog.messages


@pytest.mark.parametrize(
    "line",
    [
        "Ottawa Police",
        "https://ottawapolice.example/news",
        "https://x.com/i/status/12",
        "1.23E+17",
        "ottawa#police",
    ],
)
def test_a_line_that_is_no_account_is_reported_and_matches_only_itself(tmp_path, caplog, line):
    (path := tmp_path / "accounts").write_text(f"# trusted\n\n{line}\n")
    assert read_account_list(path) == {line.lower()}
    assert caplog.messages[0].startswith(f"{path}, line 3: {line!r}")


def test_policy_flags_and_keywords_give_the_same_policy(tmp_path, monkeypatch):
    (tmp_path / "mute").write_text("@Ann")
    (tmp_path / "trust").write_text("https://x.com/police")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPREADWATCH_MIN_CLAIMS", "2")
    flags = ["--min-reposts", "3", "--mute", "mute", "--trust", "trust"]
    assert get_policy.main(flags, standalone_mode=False)() == build_policy(
        Policy.threshold, Policy.roles, 3, 2, "@Ann", ["https://x.com/police"]
    )


@pytest.mark.parametrize("field", ["muted", "trusted"])
def test_an_account_list_is_reloaded_when_its_file_changes(tmp_path, field):
    (path := tmp_path / "accounts").write_text("ann")
    policy = ReloadingPolicy(Policy(), *((path, None) if field == "muted" else (None, path)))
    path.write_text("bo")
    os.utime(path, (0, 0))
    assert policy() == Policy(**{field: frozenset({"bo"})})
    path.unlink()
    assert getattr(policy(), field) == {"bo"}
