"""300 launches in mixed modes, 16 at a time, a tenth killed at random moments. Fails if anything is left."""

import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from benchmarks.harness import git_project, report, settle
from tests.support.model_api import ModelApi

LAUNCHES, AT_ONCE = 300, 16


def launch(user, index, modes):
    """Returns `killed`, `ok`, or what went wrong."""
    rng = random.Random(index)
    agent, flags = rng.choice(("claude", "codex", "gemini", "copilot")), rng.choice(modes)
    doomed = index % 10 == 0
    process = user.start("run", agent, *flags, "--cmd", "sleep 60" if doomed else f"cat; exit {index % 7}")
    if doomed:
        time.sleep(rng.uniform(0, 6))
        process.send_signal(rng.choice((signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)))
    stdout, stderr = process.communicate(str(index))
    if doomed:
        return "killed" if process.returncode in (-9, -15, -1, 129, 143) else stderr
    return "ok" if (stdout, process.returncode) == (str(index), index % 7) else f"{flags}: {stderr}"


def processes_of(user):
    marker, found = str(user.folders.runtime.parent).encode(), []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if marker in (folder / "cmdline").read_bytes() + (folder / "environ").read_bytes():
                found.append(folder.name)
    return found


def census(user):
    return {
        "containers": set(user.podman("ps", "--all", "--external", "--quiet").split()),
        "secrets": set(user.podman("secret", "ls", "--format={{.Name}}").split()),
        "volumes": set(user.podman("volume", "ls", "--quiet").split()),
        "processes": set(processes_of(user)),
        "temporary files": {*user.live_runs(), *user.folders.unfinished.glob("*"), *user.home.rglob(".hive-*")},
        "project files": set(user.project.rglob("*")),
    }


def run(user):
    git_project(user, 2000)
    user.write(".env", "SECRET=1\n")
    user.write("~/.claude/skills/a/SKILL.md")
    user.env["GH_TOKEN"] = "made-up"
    before, started = census(user), time.perf_counter()
    with ModelApi() as api, ThreadPoolExecutor(AT_ONCE) as pool:
        modes = [(), ("--egress", "allowlist"), ("--egress", "open"), ("--gh-token",), ("--read-only",), api.flags]
        results = list(pool.map(lambda index: launch(user, index, modes), range(LAUNCHES)))
    with suppress(AssertionError, subprocess.SubprocessError):
        settle(user)
    seconds = time.perf_counter() - started
    time.sleep(3)
    left = {kind: found - before[kind] for kind, found in census(user).items()}
    failures = [result for result in results if result not in ("ok", "killed")]
    cells = [results.count("ok"), results.count("killed"), len(failures), f"{seconds:.0f} s", *map(len, left.values())]
    report("Load", ("Right", "Killed", "Wrong", "Time", *(f"Left: {kind}" for kind in left)), [cells])
    assert not failures and not any(left.values()), (failures[:5], left)
