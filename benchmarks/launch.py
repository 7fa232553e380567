"""`hive run --cmd` beside the baseline, with default settings, in a git project of 2,000 files."""

import os
import shutil
import statistics
import subprocess
import time

from benchmarks.baseline import install_baseline
from benchmarks.harness import compare, fill, git_project, ms, report, settle
from tests.support.engine import ONLINE
from tests.support.user import HIVE

SANDBOX_RUNTIME = "@anthropic-ai/sandbox-runtime@0.0.78"


def start(user, argv):
    quiet = subprocess.DEVNULL
    return subprocess.Popen(argv, env=user.env, cwd=user.project, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet)


def time_launch(user, argv):
    """Seconds to the first output, and to the return."""
    started = time.perf_counter()
    with start(user, argv) as process:
        assert process.stdout.read(1), argv
        first = time.perf_counter() - started
        process.stdout.read()
    assert process.returncode == 0, argv
    return first, time.perf_counter() - started


def medians(samples):
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def single(user, contestants, rounds):
    """Each contestant in turn, on a machine that has finished cleaning up. Round one warms up."""
    samples = {name: [] for name in contestants}
    for _ in range(rounds + 1):
        for name, argv in contestants.items():
            settle(user)
            time.sleep(0.1)
            samples[name].append(time_launch(user, argv))
    return {name: medians(taken[1:]) for name, taken in samples.items()}


def back_to_back(user, contestants, rounds):
    results = {}
    for name, argv in contestants.items():
        settle(user)
        results[name] = medians([time_launch(user, argv) for _ in range(rounds + 1)][1:])
    return results


def row(title, times, other="baseline"):
    cells = [
        (ms(theirs), ms(ours), f"{theirs / ours:.1f}x")
        for theirs, ours in zip(times[other], times["hive"], strict=True)
    ]
    return [title, *cells[0], *cells[1]]


HEADER = ("Work", "First output: other", "hive", "ratio", "Return: other", "hive", "ratio")


def grow_config(user, scale):
    """105 MB at scale 1: 400 transcripts and 1,500 plugin files."""
    config = user.home / ".claude"
    for index in range(400 * scale):
        user.write(config / f"projects/p{index // 20}/{index}.jsonl", os.urandom(247_000))
    fill(config / "plugins/cache/market", 1500 * scale, per_folder=10, size=4000, suffix=".md")
    user.write(config / "settings.json", '{"model": "opus"}')
    user.write(config / "CLAUDE.md", "Be brief.\n")
    os.sync()


def sandbox_runtime(user):
    if not all(map(shutil.which, ("npm", "bwrap", "socat", "rg"))):
        print("\nsandbox-runtime is left out: it needs npm, bubblewrap, socat and ripgrep.")
        return {}
    user.call(["npm", "install", "--prefix", user.home / "srt", SANDBOX_RUNTIME], env=ONLINE)
    return {"sandbox-runtime": [str(user.home / "srt/node_modules/.bin/srt"), "echo"]}


def in_parallel(user, argv):
    processes = [start(user, argv) for _ in range(16)]
    assert all(process.communicate()[0] and process.returncode == 0 for process in processes)


def run(user):
    git_project(user, 2000)
    pair = {
        "baseline": [install_baseline(user), "hive-claude", "echo"],
        "hive": [HIVE, "run", "claude", "--cmd", "echo"],
    }
    peer = sandbox_runtime(user)
    times = single(user, pair | peer, 21)
    rows = [row("Empty config", times), row("  back to back", back_to_back(user, pair, 21))]
    rows += [row("  against sandbox-runtime", times, name) for name in peer]
    for title, scale, rounds in (("105 MB config", 1, 15), ("1.1 GB config", 10, 7)):
        grow_config(user, scale)
        rows += [row(title, single(user, pair, rounds)), row("  back to back", back_to_back(user, pair, rounds))]
        if scale == 1:
            crowds = {name: lambda argv=argv: in_parallel(user, argv) for name, argv in pair.items()}
            crowd = compare(crowds, 3, before=lambda: settle(user))
    theirs, ours = crowd["baseline"], crowd["hive"]
    rows.append(["16 at once, 105 MB config", "", "", "", ms(theirs), ms(ours), f"{theirs / ours:.1f}x"])
    report("Launches", HEADER, rows)

    (user.home / "empty").mkdir()
    configs = {"full": pair["hive"], "empty": ["env", "CLAUDE_HOME=~/empty", *pair["hive"]]}
    added = single(user, configs, 15)
    print(f"\n15,000 plugin files and 4,000 transcripts add {ms(added['full'][1] - added['empty'][1])}.")
