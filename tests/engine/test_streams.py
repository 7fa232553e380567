"""Input, output, exit status and the terminal."""

import os
import random
import shlex
import time

import pytest

from tests.support.terminal import Terminal
from tests.support.user import HIVE


def test_bytes_and_status_pass_unchanged(user, both_engines):
    data = random.Random(7).randbytes(3_000_000) + b"\xfehive-"
    done = user.sh("cat; echo aside >&2; exit 42", "--quiet", stdin=data, text=False, status=42)
    assert (done.stdout == data, done.stderr) == (True, b"aside\n")


@pytest.mark.parametrize(("command", "status"), [("exit 125", 125), ("no-such-program", 127), ("kill -TERM $$", 143)])
def test_the_commands_own_status(user, command, status):
    assert "Podman" not in user.sh(command, "--egress", "none", status=status).stderr


def test_a_slow_reader_loses_nothing(user, both_engines):
    process = user.start("run", "claude", "--cmd", "head -c 900000 /dev/zero | tr '\\0' x")
    first = process.stdout.read(1)
    time.sleep(2)
    assert len(first + process.stdout.read()) == 900_000


def test_a_reader_that_leaves_ends_the_run(user):
    done = user.call(["bash", "-c", f'{HIVE} run claude -q --cmd yes | head -n 1; echo "${{PIPESTATUS[0]}}"'])
    assert done.stdout.split() == ["y", "141"]


def test_output_that_cannot_be_written_is_an_error(user):
    done = user.call(["bash", "-c", f"{HIVE} run claude --cmd 'echo x' >/dev/full"], status=125)
    assert "No space left" in done.stderr


def test_text_stays_text(user):
    text = "a 'b' \"c\" $(touch d) `e` \\ \n café --f"
    done = user.hive("run", "claude", "--env", f"V={text}", "--cmd", 'printf "%s|%s" "$V" "$1"', "--", text)
    assert done.stdout == f"{text}|{text}"
    assert not (user.project / "d").exists()


@pytest.mark.parametrize("name", ["a:b", "a,b", 'it\'s "x"', "café $HOME\\", "new\nline", os.fsdecode(b"caf\xe9")])
def test_any_folder_name_runs(user, name):
    project, notes, config = (user.home / name / part for part in (name, "notes", "config"))
    for folder in (project, notes, config / "skills"):
        folder.mkdir(parents=True)
        (folder / "file").write_text("x")
    (user.home / "notes").symlink_to(notes)
    (user.home / ".claude").symlink_to(config)
    script = "cat file /mnt/n/file ~/.claude/skills/file; touch made"
    done = user.sh(script, "--mount", "~/notes:/mnt/n", "--egress", "none", cwd=project, text=False)
    assert done.stdout == b"xxx"
    assert (project / "made").exists()


def test_extra_mounts_are_read_only_unless_asked(user):
    user.write("~/a:1/file")
    user.write("~/b/file")
    user.sh("! touch /mnt/a/new && touch /mnt/b/new", "--mount", "~/a:1:/mnt/a", "--mount", f"{user.home}/b:/mnt/b:rw")
    assert (user.home / "b/new").exists()


def test_a_kill_for_memory_is_explained(user):
    # The kernel's out-of-memory killer sends this same signal.
    assert "more memory than" in user.sh("kill -KILL $$", status=137).stderr


def test_orphans_are_reaped(user):
    assert user.sh("(sleep 0.1 &); (true &); sleep 0.6; ps -eo stat= | grep -c Z || true").stdout == "0\n"


def test_colours_utf8_and_local_time(user):
    script = "tput colors; printf é | wc -m; date -d @0 +%H:%M"
    assert user.sh(script, env={"TERM": "xterm-unheard-of", "TZ": "Asia/Kolkata"}).stdout.split() == [
        "256",
        "1",
        "05:30",
    ]


def test_no_terminal_without_one(user):
    user.sh("! test -t 0 && ! test -t 1")


def test_keys_and_resizing_in_a_terminal(user, both_engines):
    script = """
        trap 'echo "resized $(stty size)"' WINCH
        trap 'echo interrupted; exit 9' INT
        echo "size $(stty size)"
        stty -icanon; echo "key $(dd bs=1 count=1 2>/dev/null | od -An -tx1)"
        while :; do read -t 0.2 -r line && echo "alive $line"; done
    """
    with Terminal(user, "run", "claude", "--cmd", script) as terminal:
        terminal.expect("size 40 120")
        terminal.send("\x10")
        terminal.expect("key  10")
        terminal.child.setwinsize(30, 100)
        terminal.expect("resized 30 100")
        terminal.send("\x1a")
        time.sleep(0.3)
        terminal.send("still\n")
        terminal.expect("alive still")
        terminal.send("\x03")
        assert terminal.status() == 9


def test_ctrl_c_in_a_terminal_is_130_and_the_terminal_is_restored(user):
    inner = shlex.join([HIVE, "run", "claude", "--cmd", "echo up; sleep 99"])
    with Terminal(
        user, "-c", f'before=$(stty -g); {inner}; echo "status $?"; [ $before = $(stty -g) ]', program="bash"
    ) as terminal:
        terminal.expect("up")
        terminal.send("\x03")
        terminal.expect("status 130")
        assert terminal.status() == 0
