"""Takes from the gateway whatever it does not need, before it reads a byte from a sandbox."""

import ctypes
import os
import resource
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress

PR_SET_DUMPABLE, PR_SET_NO_NEW_PRIVS, PT_DENY_ATTACH = 4, 38, 31
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
WRITE_FILE, READ_FILE, READ_FOLDER, REMOVE_FILE, MAKE_FILE = 1 << 1, 1 << 2, 1 << 3, 1 << 5, 1 << 8
RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15}
"""How many file system rights each version of Landlock knows."""
SYSTEM_FOLDERS = ("/etc", "/usr", "/lib", "/lib64", "/nix/store", "/gnu/store", "/run/systemd", "/run/NetworkManager")
"""What the resolver and the certificate store read."""
OPEN_FILES = 8192
MEMORY_BYTES = 2 << 30


def guard_memory() -> None:
    """Keep the keys out of core dumps, and away from the user's other programs."""
    libc = ctypes.CDLL(None, use_errno=True)
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_NOFILE, OPEN_FILES)
    if sys.platform == "linux":
        _limit(resource.RLIMIT_DATA, MEMORY_BYTES)
        _check(libc.prctl(PR_SET_DUMPABLE, *_longs(0, 0, 0, 0)))
        _check(libc.prctl(PR_SET_NO_NEW_PRIVS, *_longs(1, 0, 0, 0)))
    else:
        libc.ptrace(PT_DENY_ATTACH, 0, None, 0)


def confine_files(writable: Iterable[str]) -> None:
    """Where the kernel has Landlock: run no program, read only system and Python files, and write only here."""
    libc = ctypes.CDLL(None, use_errno=True)
    version = libc.syscall(*_longs(CREATE_RULESET, 0, 0, 1)) if sys.platform == "linux" else 0
    if version < 1:
        return
    handled = struct.pack("=Q", (1 << RIGHTS_BY_VERSION[min(version, 3)]) - 1)
    ruleset = _check(libc.syscall(*_longs(CREATE_RULESET), handled, *_longs(len(handled), 0)))
    resolver = os.path.dirname(os.path.realpath("/etc/resolv.conf"))
    readable = (*SYSTEM_FOLDERS, resolver, *sys.path, *sys.modules["hive_sandbox"].__path__)
    rights = dict.fromkeys(readable, READ_FILE | READ_FOLDER)
    rights |= dict.fromkeys(writable, WRITE_FILE | MAKE_FILE | REMOVE_FILE)
    for folder, allowed in rights.items():
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            rule = struct.pack("=Qi", allowed, descriptor)
            _check(libc.syscall(*_longs(ADD_RULE, ruleset, 1), rule, *_longs(0)))
            os.close(descriptor)
    _check(libc.syscall(*_longs(RESTRICT_SELF, ruleset, 0)))
    os.close(ruleset)


def _limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(kind, (value, value))


def _longs(*numbers: int) -> list[ctypes.c_long]:
    return [ctypes.c_long(number) for number in numbers]


def _check(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
