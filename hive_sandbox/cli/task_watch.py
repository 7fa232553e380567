"""`hive ps --watch`."""

import queue
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from hive_sandbox.cli.context import Context, format_table
from hive_sandbox.cli.task_views import HEADER, row
from hive_sandbox.engine.containers import Container, running_containers
from hive_sandbox.engine.events import sandbox_events
from hive_sandbox.errors import HiveError
from hive_sandbox.tasks.model import Task
from hive_sandbox.tasks.store import TaskStore
from hive_sandbox.text import count

TICK_SECONDS = 1
MAX_ROWS = 10
"""For queued tasks, and again for those that have ended."""


def watch(context: Context, sandbox_table: Callable[[Sequence[Container]], str]) -> None:
    """Podman is asked only after an event. Clocks and tasks, whose queue it knows nothing of, move every second."""
    podman, tasks = context.engine, TaskWatcher(context)
    events: queue.SimpleQueue[HiveError | None] = queue.SimpleQueue()
    with sandbox_events(podman, context.folders, events.put), _display() as show:
        running = running_containers(podman)
        while True:
            current = tasks.current()
            parts = (sandbox_table(running) if running else "no sandbox is running", _task_table(current))
            show("\n\n".join(filter(None, parts)), (running, [(task.id, task.state, task.check) for task in current]))
            with suppress(queue.Empty):
                burst = [events.get(timeout=TICK_SECONDS), *(events.get() for _ in range(events.qsize()))]
                if failure := next(filter(None, burst), None):
                    raise failure
                running = running_containers(podman)


class TaskWatcher:
    """The tasks of every project that are active, or have been since the watch began."""

    def __init__(self, context: Context) -> None:
        self._folders, self._began = context.folders, time.time()
        self._seen: set[str] = set()

    def current(self) -> list[Task]:
        tasks = [task for store in TaskStore.of_all_projects(self._folders) for task in store.all()]
        self._seen |= {task.id for task in tasks if task.is_active or task.started > self._began}
        return [task for task in tasks if task.id in self._seen]


def _task_table(tasks: Sequence[Task]) -> str:
    queued = [task for task in tasks if task.state == "queued"]
    ended = [task for task in tasks if not task.is_active]
    shown = [*(task for task in tasks if task.state == "running"), *queued[:MAX_ROWS], *ended[-MAX_ROWS:]]
    table = format_table((*HEADER, "PROJECT"), ((*row(task), task.project) for task in shown)) if shown else ""
    return table + f"\nand {count(len(tasks) - len(shown), 'other task')}" * (len(tasks) > len(shown))


@contextmanager
def _display() -> Iterator[Callable[[str, object], None]]:
    """Yields a function that takes a frame, and what it shows apart from clocks."""
    if sys.stdout.isatty():
        from rich.live import Live
        from rich.text import Text

        with Live(auto_refresh=False) as live:
            yield lambda frame, _: live.update(Text(frame, no_wrap=True, overflow="ellipsis"), refresh=True)
        return
    last: list[object] = []

    def print_changed(frame: str, substance: object) -> None:
        if [substance] != last:
            last[:] = [substance]
            print(frame, end="\n\n", flush=True)

    yield print_changed
