import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_sandbox.agents.table import BUILT_IN
from hive_sandbox.engine.records import RecordSplitter
from hive_sandbox.plan import names
from hive_sandbox.plan.command import sandbox_command
from hive_sandbox.plan.mounts import Mount
from hive_sandbox.plan.path_policy import PathPolicy
from hive_sandbox.plan.podman_args import mount_flag
from hive_sandbox.plan.request import Request
from hive_sandbox.text import printable

PATHS = st.lists(st.sampled_from(["home", "u", "u2", ".ssh", ".sshx", ".config", "gh", "x"]), max_size=5).map(
    lambda parts: Path("/", *parts)
)
TEXT = st.text(st.characters(exclude_categories=("Cs",), exclude_characters="\0"), min_size=1)


@given(PATHS, st.lists(PATHS, max_size=3))
def test_the_policy_refuses_exactly_what_overlaps_a_protected_place_or_holds_the_home(path, places):
    policy = PathPolicy("/home/u", dict.fromkeys(map(str, places), "a store"))
    overlaps = any(path.is_relative_to(place) or place.is_relative_to(path) for place in places)
    assert bool(policy.refusal(path)) == (overlaps or Path("/home/u").is_relative_to(path))


def test_letter_case_does_not_get_past_the_policy_on_macos():
    assert PathPolicy("/Users/u", {"/Users/u/.ssh": "a store"}, ignore_case=True).refusal(Path("/users/U/.SSH/id"))


@given(TEXT)
def test_any_name_is_one_field_of_a_mount(name):
    source = Path("/", name)
    flag = mount_flag(Mount("read-only", source, f"/mnt/{name}"), source)
    assert next(csv.reader([flag.removeprefix("--mount=")])) == [
        "type=bind",
        f"src={source}",
        f"dst=/mnt/{name}",
        "ro=true",
    ]
    assert names.label_path(names.label_text(source)) == source


@given(TEXT.filter(lambda text: text.strip() not in ("", "-")), st.sampled_from(sorted(BUILT_IN)))
def test_any_prompt_is_one_argument_that_cannot_be_a_flag(text, agent):
    *_, before, last = sandbox_command(Request(agent, Path("/p"), prompt=text), BUILT_IN[agent])
    assert last == f"--prompt={text}" or (before, last) == ("--", text)


@pytest.mark.parametrize(
    ("agent", "request_fields", "command"),
    [
        ("claude", {}, "claude --dangerously-skip-permissions"),
        ("claude", {"ask": True, "args": ("mcp", "list")}, "claude mcp list"),
        ("gemini", {"args": ("--yolo",)}, "gemini --yolo"),
        ("copilot", {"prompt": "-", "model": "m"}, "copilot --yolo --model=m"),
        ("codex", {"prompt": "-", "ask": True, "resume": True}, "codex exec resume --last -"),
    ],
)
def test_command_lines(agent, request_fields, command):
    assert " ".join(sandbox_command(Request(agent, Path("/p"), **request_fields), BUILT_IN[agent])) == command


NOISE = st.lists(st.sampled_from([b"\xfe", b"\xff", b"\xfehive-", b"\xfehive-other:end:0\xff", b"x"])).map(b"".join)


@given(NOISE, NOISE, st.integers(1, 30))
def test_output_around_a_record_survives_any_chunking(before, after, size):
    stream, splitter = before + b"\xfehive-id:ready:x\xff" + after + b"\xfehive-id:end:3\xff", RecordSplitter("id")
    pieces = [piece for start in range(0, len(stream), size) for piece in splitter.feed(stream[start : start + size])]
    assert [piece for piece in pieces if isinstance(piece, str)] == ["ready:x", "end:3"]
    assert b"".join(piece for piece in pieces if isinstance(piece, bytes)) == before + after


@given(st.text())
def test_shown_text_cannot_drive_a_terminal(text):
    assert printable(text).isprintable()
