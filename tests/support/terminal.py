"""`hive` in a real pseudo-terminal, with a screen that can be read."""

import time
from contextlib import suppress

import pexpect
import pyte

from tests.support.user import HIVE


class Screen(pyte.Screen):
    def report_device_status(self, mode, **private):
        if not private:
            super().report_device_status(mode)

    def select_graphic_rendition(self, *attributes, **private):
        pass


class Terminal:
    def __init__(self, user, *args, env=None, size=(40, 120), program=HIVE):
        full_env = user.env | {"TERM": "xterm-256color"} | (env or {})
        self.child = pexpect.spawn(program, list(map(str, args)), cwd=user.project, env=full_env, dimensions=size)
        self.child.delaybeforesend = None
        self.screen = Screen(size[1], size[0])
        self.screen.write_process_input = self.child.send
        self.stream = pyte.ByteStream(self.screen)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        # On a busy machine a killed process outlasts the tenth of a second that pexpect gives it.
        with suppress(pexpect.ExceptionPexpect):
            self.child.close(force=True)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).strip()

    def read(self, seconds=0.02):
        with suppress(pexpect.TIMEOUT):
            data = self.child.read_nonblocking(1 << 16, seconds)
            # Keyboard protocol requests, which pyte would print as text.
            for request in (b"\x1b[<u", b"\x1b[>1u", b"\x1b[>5u", b"\x1b[>7u"):
                data = data.replace(request, b"")
            self.stream.feed(data)

    def expect(self, *texts, seconds=60):
        """Wait until all the texts are on the screen."""
        deadline = time.monotonic() + seconds
        while not all(text in self.text for text in texts):
            assert time.monotonic() < deadline, f"no {texts} in:\n{self.text}"
            try:
                self.read()
            except pexpect.EOF:
                raise AssertionError(f"ended with no {texts} in:\n{self.text}") from None

    def send(self, keys):
        self.child.send(keys)

    def submit(self, line):
        """Type a line, and press Enter apart from it, so that it does not count as a paste."""
        self.send(line)
        self.expect(line[-15:])
        time.sleep(0.5)
        self.send("\r")

    def status(self, seconds=60):
        deadline = time.monotonic() + seconds
        with suppress(pexpect.EOF):
            while time.monotonic() < deadline:
                self.read()
            raise AssertionError(f"still running:\n{self.text}")
        self.child.wait()
        return self.child.exitstatus
