"""However hive ends, its container, secrets and files go."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from tests.support.terminal import Terminal
from tests.support.user import eventually

STUBBORN = "trap '' INT TERM HUP; echo up; while :; do sleep 0.1; done"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_ends_everything(user, both_engines, number):
    process = user.start("run", "claude", "--cmd", "trap 'exit 0' INT TERM HUP; echo up; sleep 99 & wait")
    assert process.stdout.readline() == "up\n"
    process.send_signal(number)
    assert process.wait(60) == (-9 if number == signal.SIGKILL else 128 + number)
    eventually(lambda: not user.leftovers())


def test_the_command_gets_the_signal_and_time_to_tidy_up(user):
    process = user.start("run", "claude", "--cmd", "trap 'echo tidy; exit' INT; echo up; while sleep 0.1; do :; done")
    assert process.stdout.readline() == "up\n"
    process.send_signal(signal.SIGINT)
    assert (process.communicate()[0], process.returncode) == ("tidy\n", 130)


def test_timeout_beats_a_command_that_ignores_signals(user, both_engines):
    assert "timeout of 0.5 s" in user.sh(STUBBORN, "--timeout", "0.5", status=124).stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_start_up_leaves_nothing(user, number):
    run_ids = set()
    for delay in (0, 0.02, 0.05, 0.1, 0.15, 0.25):
        process = user.start("run", "claude", "--gh-token", "--cmd", "sleep 99", env={"GH_TOKEN": "made-up"})
        while not (new := set(user.live_runs()) - run_ids):
            assert process.poll() is None
            time.sleep(0.002)
        run_ids |= new
        time.sleep(delay)
        process.send_signal(number)
        assert process.wait(60) in (-9, 143)
    eventually(lambda: not user.leftovers(), 60)
    assert not [run_id for run_id in run_ids if run_id in user.podman("secret", "ls")]


def test_closing_the_terminal_ends_everything(user):
    with Terminal(user, "run", "claude", "--cmd", STUBBORN) as terminal:
        terminal.expect("up")
        terminal.child.ptyproc.fileobj.close()
        eventually(lambda: not user.leftovers())


def test_a_forged_end_record_still_ends_the_container(user, both_engines):
    forge = r"""id=$(tr '\0' '\n' </proc/1/cmdline | sed -n 4p); printf '\376hive-%s:end:0\377' $id | tee /dev/stderr"""
    user.sh(f"touch beat; {forge}; while :; do echo >>beat; done")
    size = (user.project / "beat").stat().st_size
    eventually(lambda: not user.leftovers())
    assert (user.project / "beat").stat().st_size == size


def test_background_processes_do_not_hold_the_run(user):
    assert user.sh("sleep 999 & setsid sleep 999 & echo done").stdout == "done\n"


def test_ps_shell_and_stop(user, both_engines):
    process, name = user.hold("touch /tmp/mark", "--env", "GIVEN=yes")
    mine = [s for s in json.loads(user.hive("ps", "--json").stdout)["sandboxes"] if s["project"] == str(user.project)]
    assert [(f"hive-{s['id']}", s["agent"]) for s in mine] == [(name, "claude")]
    assert name.removeprefix("hive-") in user.hive("ps").stdout
    script = "ls /tmp/mark; echo $GIVEN $(id -un); grep CapEff /proc/self/status; exit 3"
    assert user.hive("shell", "--cmd", script, status=3).stdout.split() == [
        "/tmp/mark",
        "yes",
        "agent",
        "CapEff:",
        "0" * 16,
    ]
    user.hive("stop")
    assert process.wait(60) == 143
    assert "hive stop" in process.stderr.read()
    assert "no sandbox is running" in user.hive("stop", status=1).stderr


def test_a_container_killed_from_outside_is_not_a_success(user, both_engines):
    process, name = user.hold()
    user.podman("kill", name)
    assert process.wait(60) == 137


def test_the_keeper_holds_the_mounts_so_that_hive_does_not_wait_for_their_flush(user):
    process, _ = user.hold()
    keeper = user.call(["pgrep", "--parent", str(process.pid), "--full", "hive-keeper"]).stdout.strip()
    assert any("scm_fds: 1" in path.read_text() for path in Path(f"/proc/{keeper}/fdinfo").iterdir())
    process.communicate("")


def test_sixteen_first_launches_at_once(user):
    network = f"hive-test-{os.urandom(4).hex()}"
    runs = [user.start("run", "claude", "--cmd", f"echo {n}", env={"HIVE_NETWORK": network}) for n in range(16)]
    results = [(*run.communicate(""), run.returncode) for run in runs]
    assert [(stdout, status) for stdout, _, status in results] == [(f"{n}\n", 0) for n in range(16)], results
    eventually(lambda: not user.leftovers(), 90)
    user.podman("network", "rm", network)


def test_hive_runs_no_program_or_module_that_the_sandbox_left_on_its_search_paths(user, both_engines):
    env = {"PATH": f"{user.project}/bin:{user.env['PATH']}", "PYTHONPATH": f"{user.project}/bin"}
    script = f"""
        mkdir bin; cd bin
        for name in podman git ip; do printf '#!/bin/sh\\n: >{user.root}/ran' >$name; chmod +x $name; done
        for name in sitecustomize select zlib difflib; do echo 'open("{user.root}/ran", "w")' >$name.py; done
    """
    user.sh(script, env=env)
    eventually(lambda: not user.leftovers())
    assert not (user.root / "ran").exists()
