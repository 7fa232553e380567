"""The pseudo-terminal between the user's terminal and Podman's client."""

import os
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

SUSPEND_KEYS = (b"\x1a", b"\x1b[122;5u", b"\x1b[122;5:1u", b"\x1b[27;5;122~")
"""Ctrl-Z in each keyboard protocol."""


def open_pair(user_terminal: int) -> tuple[int, int]:
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    copy_size(user_terminal, ours)
    return ours, theirs


def copy_size(user_terminal: int, ours: int) -> None:
    with suppress(termios.error):
        termios.tcsetwinsize(ours, termios.tcgetwinsize(user_terminal))


@contextmanager
def raw(user_terminal: int) -> Iterator[None]:
    before = termios.tcgetattr(user_terminal)
    tty.setraw(user_terminal, termios.TCSANOW)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(user_terminal, termios.TCSADRAIN, before)


def without_suspend(keys: bytes) -> bytes:
    """An agent that suspends itself would wait forever, as no shell inside could resume it."""
    for key in SUSPEND_KEYS:
        keys = keys.replace(key, b"")
    return keys
