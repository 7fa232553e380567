"""One `podman run`: holds the command back until told, relays its streams, and sees it end."""

import os
import select
import signal
import threading
import time
from _queue import Empty
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple

from hive_sandbox.engine.podman import Podman
from hive_sandbox.engine.records import RecordSplitter
from hive_sandbox.engine.run_folder import RunFolder, reap
from hive_sandbox.engine.sandbox import Sandbox
from hive_sandbox.engine.streams import Control, Sink, Streams, discard, write_all
from hive_sandbox.errors import TIMED_OUT, HiveError
from hive_sandbox.host import process
from hive_sandbox.plan.launch_plan import LaunchPlan
from hive_sandbox.plan.podman_args import run_args

CHUNK = 1 << 18
GRACE_SECONDS = 1.5
MAX_COMPLAINT_BYTES = 1 << 16


class StartFailed(Exception):
    """The container did not come up. The text is what Podman or the entrypoint said."""


class Stopped(BaseException):
    """A signal ended the run before its command started."""


class Ending(NamedTuple):
    status: int
    cause: str
    """`exit`, `signal`, `timeout`, or `lost` when the container went away without a word."""


class Session:
    def __init__(self, plan: LaunchPlan, podman: Podman, streams: Streams, control: Control) -> None:
        self.plan, self.podman, self.streams, self.control = plan, podman, streams, control
        self.client: process.Process | None = None
        self.ended = False
        self.write_error: OSError | None = None
        """Why output was lost, other than by its reader leaving."""
        self._pidfd: int | None = None
        self._complaint = bytearray()
        self._released = False
        self._open_outputs = {"stdout", "stderr"}
        self._cleanup = ExitStack()

        self._events = control.renew()

        self._stderr, their_stderr = os.pipe()
        if plan.terminal:
            from hive_sandbox.engine import terminal

            assert isinstance(streams.stdin, int)
            self._stdout, their_stdout = terminal.open_pair(streams.stdin)
            self._stdin, their_stdin = os.dup(self._stdout), os.dup(their_stdout)
        else:
            (their_stdin, self._stdin), (self._stdout, their_stdout) = os.pipe(), os.pipe()
        self._theirs = [their_stdin, their_stdout, their_stderr]
        self._ours = [self._stdin, self._stdout, self._stderr]
        try:
            self.folder = RunFolder(plan.folder, podman, (self._stderr, self._stdout))
        except BaseException:
            _close_all(self._theirs + self._ours)
            raise

    def spawn(self) -> None:
        stdin, stdout, stderr = self._theirs
        # Detached and on pipes of its own, the client can remove the container after hive has returned.
        self.client = process.start(
            self.podman.argv(*run_args(self.plan)),
            env=self.podman.env,
            cwd="/",
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            detached=True,
        )
        _close_all(self._theirs)
        self._in_thread(self._stdout, self._relay_output, "stdout", self.streams.stdout)
        self._in_thread(self._stderr, self._relay_output, "stderr", self.streams.stderr)

    def wait_ready(self) -> Sandbox:
        while self._open_outputs:
            if self.control.signal:
                raise Stopped
            kind, value = self._events.get()
            if kind == "closed":
                self._open_outputs.discard(value)
            if kind == "ready":
                pid = int((self.plan.folder / "pid").read_text()) if self.plan.local else None
                with suppress(OSError, AttributeError):
                    self._pidfd = os.pidfd_open(pid) if pid else None
                if pid:
                    self.folder.keep_mounts_of(pid)
                routes, _, resolv_conf = value.partition("|")
                return Sandbox(self.podman, self.plan.name, pid, resolv_conf, routes)
        raise StartFailed(self._complaint.decode(errors="replace").strip())

    def run(self, *, drop_suspend: bool, on_start: Callable[[], None] | None) -> Ending:
        """Let the command start, and return once nothing in the container runs any more."""
        self.control.running = True
        if self.control.signal:
            raise Stopped
        if on_start:
            on_start()
        if self.plan.terminal:
            from hive_sandbox.engine import terminal

            assert isinstance(self.streams.stdin, int)
            self._cleanup.enter_context(terminal.raw(self.streams.stdin))
        self._released = True
        with suppress(BrokenPipeError):
            write_all(self._stdin, b"go\n")
        finished, finish = os.pipe()
        self._cleanup.callback(os.close, finish)
        self._in_thread(self._stdin, self._relay_input, finished, drop_suspend)
        with self._cleanup:
            ending = self._supervise()
        self._confirm_end()
        return ending

    def close(self) -> None:
        self._released = False
        self._cleanup.close()
        _close_all([*self._theirs, *self._ours, *([self._pidfd] if self._pidfd is not None else [])])
        self.folder.release(ended=self.ended)
        if self.client:
            reap(self.client)

    def _supervise(self) -> Ending:
        deadline = time.monotonic() + self.plan.timeout if self.plan.timeout else None
        forced: Ending | None = None
        status: int | None = None
        unfinished = {"stdout"} if self.plan.terminal else {"stdout", "stderr"}
        killed = False
        while unfinished:
            try:
                kind, value = self._events.get(timeout=deadline and max(deadline - time.monotonic(), 0))
            except Empty:
                kind, value = "overdue", signal.SIGTERM
            if kind == "resize":
                self._resize()
            elif kind == "end":
                unfinished.discard(value[0])
                status = value[1]
            elif kind == "closed":
                unfinished.discard(value)
            elif kind in ("stop", "overdue"):
                if killed:
                    break  # Whoever reads the output has stalled.
                killed = forced is not None
                forced = forced or (Ending(128 + value, "signal") if kind == "stop" else Ending(TIMED_OUT, "timeout"))
                self._signal(signal.SIGKILL if killed else signal.SIGTERM if value == signal.SIGPIPE else value)
                deadline = time.monotonic() + GRACE_SECONDS
        if forced or status is not None:
            return forced or Ending(status or 0, "exit")
        assert self.client
        return Ending(max(self.client.wait(), 0) or 128 + signal.SIGKILL, "lost")

    def _confirm_end(self) -> None:
        """The end record comes from inside and could be forged, so the kernel or Podman has the last word."""
        assert self.client
        if self._pidfd is not None:
            self._signal(signal.SIGKILL)
            _wait_readable([self._pidfd])
        else:
            # With a positive answer to `kill`, or a container that has gone, only its removal is left to do.
            self._signal(signal.SIGKILL)
            state = self.podman.attempt("container", "inspect", "--format={{.State.Running}}", self.plan.name)
            if state.text != "false" and "no such" not in state.complaint.lower():
                self.podman.attempt("rm", "--force", "--time=0", "--ignore", self.plan.name)
                if self.podman.attempt("container", "exists", self.plan.name).status != 1:
                    raise HiveError(f"cannot confirm that {self.plan.name} has ended", "Check with `hive ps`.")
        self.ended = True

    def _signal(self, number: int) -> None:
        if self._pidfd is None:
            self.podman.attempt("kill", f"--signal={int(number)}", self.plan.name)
        else:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._pidfd, number)

    def _resize(self) -> None:
        if self.plan.terminal and self.client and isinstance(self.streams.stdin, int):
            from hive_sandbox.engine import terminal

            terminal.copy_size(self.streams.stdin, self._stdout)
            self.client.send_signal(signal.SIGWINCH)

    def _in_thread(self, descriptor: int, relay: Callable[..., None], *args: object) -> None:
        """Run a relay that owns `descriptor` from now on."""

        def body() -> None:
            # Signals belong to the main thread, which they must be able to wake.
            signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGWINCH))
            try:
                with suppress(OSError):
                    relay(descriptor, *args)
            finally:
                os.close(descriptor)

        self._ours.remove(descriptor)
        threading.Thread(target=body, daemon=True).start()

    def _relay_output(self, descriptor: int, name: str, sink: Sink) -> None:
        splitter, is_over = RecordSplitter(self.plan.run_id), False
        try:
            while chunk := os.read(descriptor, CHUNK):
                for piece in () if is_over else splitter.feed(chunk):
                    if isinstance(piece, str):
                        kind, _, value = piece.partition(":")
                        if kind == "ready":
                            self._events.put((kind, value))
                        elif kind == "end" and value.isascii() and value.isdigit() and len(value) <= 3:
                            is_over = True
                            self._events.put((kind, (name, int(value))))
                            break
                    elif not self._released or (self.plan.terminal and name == "stderr"):
                        self._complaint += piece[: MAX_COMPLAINT_BYTES - len(self._complaint)]
                    else:
                        sink = self._deliver(sink, piece)
        finally:
            self._events.put(("closed", name))

    def _deliver(self, sink: Sink, data: bytes) -> Sink:
        """Returns the sink to use from now on."""
        try:
            sink(data)
        except OSError as error:
            self.write_error = None if isinstance(error, BrokenPipeError) else error
            if not self.control.signal:
                self.control.stop(signal.SIGPIPE)
            return discard
        return sink

    def _relay_input(self, descriptor: int, finished: int, drop_suspend: bool) -> None:
        source = self.streams.stdin
        try:
            if isinstance(source, bytes):
                return write_all(descriptor, source)
            # Once the run is over, further input belongs to whoever reads next.
            while finished not in _wait_readable([source, finished]) and (chunk := os.read(source, CHUNK)):
                if drop_suspend:
                    from hive_sandbox.engine.terminal import without_suspend

                    chunk = without_suspend(chunk)
                write_all(descriptor, chunk)
        finally:
            os.close(finished)


def _wait_readable(descriptors: list[int]) -> list[int]:
    # macOS cannot poll a terminal, and select cannot take the high descriptors of a busy program.
    if max(descriptors) < 1024:
        return select.select(descriptors, [], [])[0]
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poller.poll()]


def _close_all(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())
