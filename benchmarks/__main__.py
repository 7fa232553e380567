"""Runs the named benchmarks, or all of them. Each is a module here with `run(user)`."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import real_engine_user

NAMES = ("launch", "agents", "commands", "workspace", "network", "tasks", "load")

for name in sys.argv[1:] or NAMES:
    scratch = tempfile.TemporaryDirectory(prefix="hive-bench-", ignore_cleanup_errors=True)
    with scratch, real_engine_user(Path(scratch.name)) as user:
        import_module(f"benchmarks.{name}").run(user)
