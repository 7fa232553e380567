"""The one place that starts other programs. Arguments are lists, so no shell sees them."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from hive_sandbox.errors import HiveError

PIPE, DEVNULL, STDOUT = subprocess.PIPE, subprocess.DEVNULL, subprocess.STDOUT
Process = subprocess.Popen[bytes]
Stream = int | IO[bytes] | None
Argv = Sequence[str | Path]


class MissingProgram(HiveError):
    def __init__(self, program: str) -> None:
        super().__init__(
            f"{program} is not installed, or not on PATH", f"Install {program}; `hive doctor` checks the rest."
        )


class Finished(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def text(self) -> str:
        return os.fsdecode(self.stdout).strip()

    @property
    def complaint(self) -> str:
        return self.stderr.decode(errors="replace").strip()


def python_argv(module: str) -> list[str]:
    """Runs `main` of this very copy of hive, and imports nothing from the current folder."""
    start = f"import sys; sys.path.append({str(Path(__file__).parents[2])!r}); from {module} import main; main()"
    return [sys.executable, "-P", "-c", start]


def start(
    argv: Argv,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | str | None = None,
    stdin: Stream = DEVNULL,
    stdout: Stream = DEVNULL,
    stderr: Stream = DEVNULL,
    detached: bool = False,
    pass_fds: Sequence[int] = (),
) -> Process:
    """Start a program. A `detached` one has its own session, so the terminal's signals miss it."""
    try:
        return subprocess.Popen(
            argv,
            bufsize=0,
            env=env,
            cwd=cwd,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=detached,
            pass_fds=pass_fds,
        )
    except FileNotFoundError as error:
        if os.fspath(error.filename) != os.fspath(argv[0]):
            raise
        raise MissingProgram(os.fspath(argv[0])) from None


def run(
    argv: Argv,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | str | None = None,
    stdin: bytes | None = None,
    timeout: float | None = None,
) -> Finished:
    """Run a program to its end and collect its output."""
    feed = DEVNULL if stdin is None else PIPE
    with start(argv, env=env, cwd=cwd, stdin=feed, stdout=PIPE, stderr=PIPE) as process:
        try:
            stdout, stderr = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            command = " ".join(map(str, argv[:2]))
            raise HiveError(f"`{command}` gave no answer in {timeout:g} s", "Try it by hand.") from None
        finally:
            process.kill()
    return Finished(process.returncode, stdout, stderr)
