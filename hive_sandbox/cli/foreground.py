"""Runs a request on the user's own streams and signals."""

import os
import signal
from contextlib import suppress
from types import FrameType

from hive_sandbox.cli.context import Context, warn
from hive_sandbox.engine.session import Stopped
from hive_sandbox.engine.streams import Control, Streams, sink
from hive_sandbox.launcher.launch import Outcome, launch
from hive_sandbox.launcher.prepare import Host
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.model import Settings
from hive_sandbox.text import some


def has_terminal(*, for_command: bool) -> bool:
    # A terminal merges the two output streams, which a command whose stderr is redirected must not have.
    return os.isatty(0) and os.isatty(1) and (os.isatty(2) or not for_command)


def handle_signals() -> Control:
    control = Control()

    def stop(number: int, _frame: FrameType | None) -> None:
        is_first = not control.signal
        control.stop(number)
        if is_first and not control.running:
            raise Stopped

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    signal.signal(signal.SIGWINCH, lambda *_: control.resize())
    return control


def run_in_foreground(request: Request, settings: Settings, context: Context) -> int:
    control = handle_signals()
    # An agent given a prompt waits for its input to end, which a keyboard never does. And a background job
    # that reads the terminal is suspended.
    is_idle_keyboard = os.isatty(0) and not request.terminal and (request.prompt not in (None, "-") or _in_background())
    streams = Streams(b"" if is_idle_keyboard else 0, sink(1), sink(2))
    host = Host(context.env, context.folders, context.podman)
    try:
        outcome = launch(request, settings, host, streams, control=control, notify=context.say)
    except Stopped:
        return 128 + control.signal
    report(outcome, context)
    return outcome.status


def report(outcome: Outcome, context: Context) -> None:
    if outcome.reason:
        warn(outcome.reason)
    if outcome.blocked:
        context.say(f"blocked {some(outcome.blocked)}; `hive net allow HOST` opens one")
    if outcome.changes:
        for line in outcome.changes.warnings() if context.quiet else outcome.changes.lines():
            warn(line)


def _in_background() -> bool:
    with suppress(OSError):
        return os.tcgetpgrp(0) != os.getpgrp()
    return False
