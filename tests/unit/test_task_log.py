"""Masking, and events as text."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_sandbox.tasks import log
from hive_sandbox.tasks.log import Masker
from hive_sandbox.tasks.transcript import READERS, Transcript

SECRETS = ("ababab", "abababab.", "b.aaaa")


def masked(secrets, chunks):
    masker = Masker(secrets)
    return b"".join(map(masker.feed, chunks)) + masker.feed(b"", is_last=True)


@given(st.lists(st.sampled_from([*SECRETS, "a", "b", "ab", ".", "\n"])), st.integers(1, 12))
def test_chunk_boundaries_make_no_difference(words, size):
    data = "".join(words).encode()
    whole = re.sub(rb"abababab\.|ababab|b\.aaaa", b"[masked]", data)
    assert masked(SECRETS, [data[at : at + size] for at in range(0, len(data), size)]) == whole


def test_lines_and_json_spellings_are_masked_and_short_values_are_not():
    secrets = ['quo"ted-1', "line-one\nline-two", "true"]
    assert masked(secrets, [b'true quo\\"ted-1\n  line-two\n']) == b"true [masked]\n  [masked]\n"


def test_ordinary_output_is_not_held_back():
    assert Masker(["secret-1"]).feed(b"working... sec") == b"working... "


def test_a_secret_that_is_split_over_events_is_masked():
    chunks = []
    transcript = Transcript("gemini", chunks.append)
    for part in ("key: sec", "ret-1"):
        transcript.feed(json.dumps({"type": "message", "role": "assistant", "content": part}).encode() + b"\n")
    transcript.feed(b"not an event")
    transcript.finish()
    assert masked(["secret-1"], chunks) == b"key: [masked]\nnot an event\n"


def test_a_flood_of_output_is_cut_off(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "MAX_ROUND_BYTES", 10)
    stored = log.Log(tmp_path / "log", ())
    for _ in range(5):
        stored.write(b"123456")
    stored.close()
    assert re.fullmatch(r"123456123456\nhive: .* is not stored\n", (tmp_path / "log").read_text())


WORDS = st.sampled_from(
    [
        "type",
        "item",
        "message",
        "content",
        "data",
        "usage",
        "stats",
        "modelUsage",
        "role",
        "assistant",
        "result",
        "error",
        "changes",
        "input_tokens",
        "text",
        "tool_use",
        "tool_result",
        "item.started",
        "item.completed",
        "turn.completed",
        "command_execution",
        "file_change",
        "mcp_tool_call",
        "tool.execution_start",
        "tool.execution_complete",
        "total_cost_usd",
        "�",
    ]
)
VALUES = st.recursive(
    WORDS | st.none() | st.floats(), lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=8
)


@pytest.mark.parametrize("agent", READERS)
@given(WORDS, st.dictionaries(WORDS, VALUES, max_size=4))
def test_no_event_stops_the_transcript(agent, kind, fields):
    chunks = []
    Transcript(agent, chunks.append).feed(json.dumps(fields | {"type": kind}).encode() + b"\nafter\n")
    assert b"".join(chunks).endswith(b"after\n")
