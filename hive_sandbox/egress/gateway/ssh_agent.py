"""Lets a sandbox use the host's SSH agent, but not change it or make it load a library."""

import socket
from io import BufferedReader

LIST_KEYS, SIGN = b"\x0b", b"\x0d"
BIND_SESSION = b"\x1b\0\0\0\x18session-bind@openssh.com"
FAILURE = b"\0\0\0\1\5"
MAX_MESSAGE_BYTES = 1 << 18


def serve_ssh_agent(path: str, client: socket.socket) -> None:
    with socket.socket(socket.AF_UNIX) as agent:
        agent.connect(path)
        with client.makefile("rb") as questions, agent.makefile("rb") as answers:
            while question := _read_message(questions):
                if question.startswith((LIST_KEYS, SIGN, BIND_SESSION), 4):
                    agent.sendall(question)
                    client.sendall(_read_message(answers) or FAILURE)
                else:
                    client.sendall(FAILURE)


def _read_message(stream: BufferedReader) -> bytes:
    """A whole message with its length in front, or nothing."""
    prefix = stream.read(4)
    length = int.from_bytes(prefix)
    body = stream.read(length) if length <= MAX_MESSAGE_BYTES else b""
    return prefix + body if body and len(body) == length else b""
