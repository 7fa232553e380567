"""Drives the real entry point the way a person would."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from hive_sandbox.settings.folders import Folders

HIVE = str(Path(sys.executable).with_name("hive"))
INHERITED = ("PATH", "USER", "LOGNAME", "PYTHONPATH", "PYTHONPYCACHEPREFIX")


def eventually(condition, seconds=20):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


class User:
    def __init__(self, root, runtime):
        self.root = root
        self.home = root / "home"
        self.project = self.home / "project"
        self.project.mkdir(parents=True)
        self.env = {name: os.environ[name] for name in INHERITED if name in os.environ}
        self.env |= {"HOME": str(self.home), "XDG_RUNTIME_DIR": str(runtime), "LANG": "C.UTF-8"}
        self.started = []

    @classmethod
    @contextmanager
    def create(cls, root):
        # Socket paths are limited to about 100 bytes, which pytest's folders exceed.
        runtime = Path(tempfile.mkdtemp(prefix="hive-rt-"))
        user = cls(root, runtime)
        try:
            yield user
        finally:
            for process in user.started:
                process.kill()
                process.wait()
            try:
                eventually(lambda: not user.live_runs())
            finally:
                shutil.rmtree(runtime, ignore_errors=True)

    @property
    def folders(self):
        runtime = Path(self.env["XDG_RUNTIME_DIR"], "hive")
        return Folders(self.home, self.home / ".hive", self.home / ".cache/hive", runtime)

    def live_runs(self):
        return [path.name for path in self.folders.runs.glob("*")]

    def write(self, path, content="", mode=None):
        """Create a file. A relative path is in the project; `~/` is the home folder."""
        path = self.home / path[2:] if str(path).startswith("~/") else self.project / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if mode is not None:
            path.chmod(mode)
        return path

    def call(self, argv, *, status=0, stdin="", env=None, cwd=None, text=True, timeout=240):
        """Run a program on the host, and check its exit status unless `status` is None."""
        done = subprocess.run(
            argv,
            input=stdin if text else stdin or b"",
            env=self.env | (env or {}),
            cwd=cwd or self.project,
            capture_output=True,
            text=text,
            timeout=timeout,
        )
        assert status in (None, done.returncode), f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
        if argv[0] == HIVE:
            assert "Traceback (most recent" not in str(done.stderr), done.stderr
        return done

    def hive(self, *args, **options):
        return self.call([HIVE, *map(str, args)], **options)

    def sh(self, command, *flags, agent="claude", **options):
        """`hive run AGENT FLAGS --cmd COMMAND`."""
        return self.hive("run", agent, *flags, "--cmd", command, **options)

    def start(self, *args, env=None, cwd=None):
        """Start `hive ARGS` with text pipes. It is killed when the test ends."""
        process = subprocess.Popen(
            [HIVE, *map(str, args)],
            env=self.env | (env or {}),
            cwd=cwd or self.project,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def git(self, *args, **options):
        return self.call(["git", *map(str, args)], **options).stdout.strip()

    def podman(self, *args, **options):
        return self.call(["podman", *map(str, args)], **options).stdout.strip()

    def make_repository(self):
        """Turn the project into a repository with one commit."""
        self.write("~/.gitconfig", "[user]\nname = Test User\nemail = test@example.invalid\n")
        self.write("README.md", "hello\n")
        self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "-m", "Start")

    def hold(self, command="", *flags, agent="claude", **options):
        """Start a sandbox that runs `command`, then stays until its stdin closes. Returns (process, container name)."""
        script = f'{command}\ntr "\\0" "\\n" </proc/1/cmdline | sed -n 4p; cat >/dev/null'
        process = self.start("run", agent, *flags, "--cmd", script, **options)
        run_id = process.stdout.readline().strip()
        assert len(run_id) == 12, run_id + process.communicate("")[1]
        return process, f"hive-{run_id}"

    def leftovers(self):
        """This user's containers and run folders."""
        lines = self.podman("ps", "--all", "--format", '{{.Names}} {{index .Labels "hive.folder"}}').splitlines()
        return [line for line in lines if str(self.folders.runs) in line] + self.live_runs()
