"""Runs one round of a task: the agent, its check, more attempts, and the branch."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hive_sandbox.engine.streams import Control, Streams
from hive_sandbox.errors import CANNOT_LAUNCH, HiveError
from hive_sandbox.host.files import explain, remove_tree
from hive_sandbox.launcher.launch import Outcome, launch
from hive_sandbox.launcher.prepare import Host
from hive_sandbox.plan.request import Request
from hive_sandbox.tasks.clone import make_clone
from hive_sandbox.tasks.collect import collect, remove_strays
from hive_sandbox.tasks.log import Channel, Log
from hive_sandbox.tasks.model import State, Task
from hive_sandbox.tasks.orders import Orders, agent_request, task_request
from hive_sandbox.tasks.repository import Repository
from hive_sandbox.tasks.store import TaskFolder
from hive_sandbox.tasks.transcript import READERS, Transcript
from hive_sandbox.text import count, some

STOP_POLL_SECONDS = 0.2
RESERVE_BYTES = 256 << 10
OUTSIDE_SIGNALS = (128 + signal.SIGHUP, 128 + signal.SIGTERM)
CHECK_FAILED = """The check below failed with status {status}. Fix the cause, so that it passes.

$ {command}
{output}"""
PICK_UP = """Your last run ended early. What you did so far is in the workspace. Go on with this request:

{instruction}"""


class Supervisor:
    """Whoever makes one holds the task's lock, and has stored the task as running."""

    def __init__(self, task: Task, folder: TaskFolder, orders: Orders, host: Host) -> None:
        self.task, self.folder, self.orders, self.host = task, folder, orders, host
        self.control = Control()
        self.verdict: tuple[State, str] | None = None
        self.log = Log(folder.log, orders.variables.values())

    def run(self, repl: Callable[[], int] | None = None) -> Task:
        """`repl` runs the agent with the user at the terminal, in place of the task's instruction."""
        # Giving this up makes room for the last record, should the agent fill the disk.
        reserve = self.folder.path / "reserve"
        try:
            with self._noting_faults():
                reserve.write_bytes(bytes(RESERVE_BYTES))
                repository = Repository.find(self.task.project, self.host.env)
                self._prepare_clone(repository)
                with self._noting_faults(), self._heeding_stop():
                    if repl:
                        self._attend(repl)
                    self._work(attempts=0 if repl else self.task.job.attempts)
                self.task = collect(repository, self.task, self.folder, self.orders.settings, self.host)
            reserve.unlink(missing_ok=True)
            return self._finish()
        finally:
            self.log.close()

    def _save(self, **changes: Any) -> None:
        self.task = self.folder.save(self.task._replace(**changes))

    def _prepare_clone(self, repository: Repository) -> None:
        for leftover in self.folder.path.glob(".scratch-*"):
            remove_tree(leftover)
        if not self.folder.clone.exists():
            if self.task.result or self.task.uncollected:
                raise HiveError(f"{self.folder.clone} is gone", f"Start a new task with --base {self.task.branch}.")
            make_clone(repository, self.task, self.folder, self.orders.settings)
        elif self.task.uncollected:
            remove_strays(self.task, self.host)
        self._save(uncollected=True)

    def _attend(self, repl: Callable[[], int]) -> None:
        self.log.say(f"{self.task.job.agent}: at the terminal")
        status = repl()
        if status > 128:
            self._end("stopped", "")
        elif status:
            self._end("failed", f"{self.task.job.agent} exited with status {status}")
        self._save(status=status, attempt=1, step="check" if self.task.job.check else "collect")

    def _work(self, attempts: int) -> None:
        job, feedback = self.task.job, ""
        while self.task.step != "collect" and self.verdict is None:
            if self.task.step == "work":
                self._run_agent(feedback)
                continue
            self.log.say(f"check: {job.check}")
            request = task_request(self.task, self.folder)._replace(command=job.check, discard_writes=True)
            outcome, output = self._launch(request)
            if self._was_cut_short(outcome):
                return
            self.log.say(f"the check failed with status {outcome.status}" if outcome.status else "the check passed")
            may_retry = outcome.status != 0 and self.task.attempt < attempts
            feedback = CHECK_FAILED.format(status=outcome.status, command=job.check, output=output)
            self._save(check="failed" if outcome.status else "passed", step="work" if may_retry else "collect")

    def _run_agent(self, feedback: str) -> None:
        task = self.task
        request = agent_request(task, self.folder, self.orders)
        if request.prompt is not None:
            request = request._replace(prompt=self._prompt(feedback, is_resumed=request.resume))
        self._save(attempt=task.attempt + 1)
        attempt = f" (attempt {self.task.attempt} of {task.job.attempts})" if feedback else ""
        self.log.say(f"{task.job.agent}{attempt}: {'the check output' if feedback else task.instruction}")
        outcome, _ = self._launch(request)
        if self._was_cut_short(outcome):
            return
        if outcome.status:
            who = "the command" if request.prompt is None else task.job.agent
            self._end("failed", outcome.reason or f"{who} exited with status {outcome.status}")
        self._save(status=outcome.status, step="work" if outcome.status else "check" if task.job.check else "collect")

    def _prompt(self, feedback: str, *, is_resumed: bool) -> str:
        task = self.task
        if feedback and is_resumed:
            return feedback
        # With no conversation to go on with, the agent needs to be told all of it.
        texts = [] if is_resumed or task.instruction == task.job.prompt else [task.job.text]
        is_picked_up = self.orders.is_picked_up and not feedback
        texts.append(PICK_UP.format(instruction=task.instruction) if is_picked_up else task.instruction)
        return "\n\n".join(filter(None, (*texts, feedback)))

    def _launch(self, request: Request) -> tuple[Outcome, str]:
        """Returns the outcome and the end of the output."""
        tail = bytearray()
        stdout, stderr = Channel(self.log, tail), Channel(self.log, tail)
        transcript = Transcript(request.agent, stdout.feed) if request.events and request.agent in READERS else None
        streams = Streams(b"", transcript.feed if transcript else stdout.feed, stderr.feed)
        outcome = launch(
            request,
            self.orders.settings,
            self.host,
            streams,
            control=self.control,
            notify=self.log.say,
            known_secrets=self.log.secrets,
        )
        if transcript:
            transcript.finish()
            self.task = transcript.usage.added_to(self.task)
        for channel in (stdout, stderr):
            channel.feed(b"", is_last=True)
        if outcome.blocked:
            self.log.say(f"blocked {some(outcome.blocked)}; --allow HOST opens one")
        return outcome, tail.decode(errors="replace").replace("\0", "")

    def _was_cut_short(self, outcome: Outcome) -> bool:
        if outcome.status == CANNOT_LAUNCH and outcome.reason:
            self._end("interrupted", outcome.reason)
        elif outcome.cause == "signal":
            self._end("stopped", "")
        elif outcome.cause == "lost" or outcome.status in OUTSIDE_SIGNALS:
            self._end("interrupted", outcome.reason or "the sandbox was stopped from outside")
        return self.verdict is not None

    def _end(self, state: State, reason: str) -> None:
        """A later verdict, such as a failure to collect, outranks an earlier one and keeps its reason."""
        earlier = self.verdict[1] if self.verdict else ""
        self.verdict = state, "; ".join(dict.fromkeys(filter(None, (earlier, self.log.mask(reason)))))

    def _finish(self) -> Task:
        task = self.task
        failed_check = f"the check failed after {count(task.attempt, 'attempt')}" if task.check == "failed" else ""
        state, reason = self.verdict or ("failed" if failed_check else "done", failed_check)
        task = task._replace(state=state, reason=reason, earlier_seconds=task.seconds)
        with suppress(OSError):
            for line in task.notes:
                self.log.say(line)
            self.log.say(state + (f"; the work is on {task.branch}" if task.is_on_branch else ""))
        return self.folder.save(task)

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Nobody watches this process, so even a bug must reach the record.
            known = explain(error) if isinstance(error, OSError) else error
            self._end("interrupted", str(known).replace("\n", ". ") if isinstance(known, HiveError) else repr(error))

    @contextmanager
    def _heeding_stop(self) -> Iterator[None]:
        is_over = threading.Event()

        def watch() -> None:
            while not self.folder.stop_request.exists():
                if is_over.wait(STOP_POLL_SECONDS):
                    return
            self.control.stop(signal.SIGTERM)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            is_over.set()


def main() -> None:
    orders, folder = pickle.load(sys.stdin.buffer), TaskFolder(Path(sys.argv[1]))
    if task := folder.read():
        Supervisor(task, folder, orders, Host.of(dict(os.environ))).run()
    os._exit(0)
