"""The quick commands and the Python API, at a usual size and ten times that, and the launcher's memory."""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import compare, fill, git_project, ms, report, settle
from tests.support.user import HIVE

COMMANDS = (
    "version", "--help", "run claude --dry-run", "list", "ps", "history", "config show", "diff", "undo --dry-run",
    "shell ID --cmd true", "net allow example.com", "net log", "task list", "task logs NAME", "task diff NAME",
    "trust", "completion bash", "doctor", "prune",
)  # fmt: skip
EDIT = "find . -name '*0.py' -exec sed -i '$a edited' {} +"
"""Changes a tenth of the files."""
API_CALL = "from hive_sandbox.api import Project; assert Project().run('claude', command='true').ok"


def time_commands(user, runs, sandboxes):
    for index in range(runs):
        user.sh(f"echo {index} >>README.md", "--egress", "none")
    user.hive("task", "start", "claude", "--name", f"t{runs}", "--cmd", EDIT)
    user.hive("task", "wait")
    user.sh(EDIT)
    held = dict(user.hold("", "--egress", "none", "--read-only") for _ in range(sandboxes))
    words = {"ID": min(held.values()), "NAME": f"t{runs}"}
    work = {f"`hive {c}`": lambda c=c: user.hive(*(words.get(word, word) for word in c.split())) for c in COMMANDS}
    work["`Project.run`, Python's start included"] = lambda: user.call([sys.executable, "-c", API_CALL])
    times = {name: compare({name: call}, 7)[name] for name, call in work.items()}
    for process in held:
        process.communicate("")
    settle(user)
    return times


def peak_memory(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000


def stream(user, megabytes):
    """The launcher's peak memory in MB, and MB/s, while this much goes in and comes out again."""
    feed = subprocess.Popen(
        ["sh", "-c", f"head -c {megabytes}000000 /dev/zero; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    argv = [HIVE, "run", "claude", "--quiet", "--cmd", "cat"]
    with (
        feed,
        subprocess.Popen(argv, env=user.env, cwd=user.project, stdin=feed.stdout, stdout=subprocess.PIPE) as hive,
    ):
        started, left = time.perf_counter(), megabytes * 10**6
        while left:
            left -= len(hive.stdout.read1(1 << 20)) or sys.exit("the output ended early")
        result = peak_memory(hive.pid), megabytes / (time.perf_counter() - started)
        feed.stdin.close()
    return result


def run(user):
    git_project(user, 2000)
    user.write(".hive.yaml", "ports: []\nworkspace: {hide: [private]}\n")
    user.hive("trust", "--yes")
    small, large = stream(user, 1), stream(user, 1000)
    usual = time_commands(user, runs=10, sandboxes=1)
    fill(user.project / "more", 18_000)
    tenfold = time_commands(user, runs=90, sandboxes=10)
    header = ("Command", "2,000 files, 200 changed, 10 runs, 1 sandbox", "Ten times each")
    report("Commands", header, [[name, ms(usual[name]), ms(tenfold[name])] for name in usual])
    print(f"\nLauncher memory: {small[0]:.0f} MB; {large[0]:.0f} MB after 1 GB in and out, at {large[1]:.0f} MB/s.")
    print(f"With ten times the files: {stream(user, 1)[0]:.0f} MB.")
