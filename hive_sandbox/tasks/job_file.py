"""Reads `tasks.yaml`. Nothing in it widens a sandbox: access is given on the command line, where the user sees it."""

from collections.abc import Callable
from typing import Any

from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.settings import values
from hive_sandbox.settings.node import Node
from hive_sandbox.settings.yaml_file import parse_yaml
from hive_sandbox.tasks.jobs import checked
from hive_sandbox.tasks.model import Job

FORMAT_VERSION = "1"
KEYS: dict[str, tuple[str, Callable[[Node], Any]]] = {
    "name": ("name", Node.text),
    "agent": ("agent", lambda node: ",".join(values.each(Node.text)(node))),
    "prompt": ("prompt", Node.text),
    "cmd": ("command", Node.text),
    "base": ("base", Node.text),
    "check": ("check", Node.text),
    "attempts": ("attempts", values.whole_number),
    "model": ("model", Node.text),
}
"""Each key's field in `Job`, and its reader."""


def read_jobs(data: bytes, name: str, template: Job) -> list[Job]:
    """An entry beats the command line, given as `template`, which beats the file's `defaults`."""
    try:
        root = parse_yaml(data, name)
        is_list = isinstance(root.value, list)
        top = {"tasks": root} if is_list else values.fields(root, ("version", "defaults", "tasks"), ("tasks",))
        if "version" in top and top["version"].text() != FORMAT_VERSION:
            raise top["version"].error(f"this hive reads format version {FORMAT_VERSION} only", "Upgrade hive.")
        shared = _fields(top.get("defaults", Node(None, name)), [key for key in KEYS if key != "name"])
        shared |= {field: value for field, value in template._asdict().items() if value}
        if not top["tasks"].items():
            raise top["tasks"].error("there are no tasks", "List them, each as `- prompt: ...`.")
        return [_job(entry, shared) for entry in top["tasks"].items()]
    except HiveError as error:
        raise HiveError(error.message, error.hint, USAGE) from None


def _fields(node: Node, known: list[str]) -> dict[str, Any]:
    return {KEYS[key][0]: KEYS[key][1](entry) for key, entry in values.fields(node, known).items()}


def _job(entry: Node, shared: dict[str, Any]) -> Job:
    own = _fields(entry, list(KEYS))
    job = Job("")._replace(**shared | own)
    if not job.agent:
        raise entry.error("the task has no agent", "Add `agent: claude`, here or under `defaults`.")
    # What is shared goes only to the entries that can use it.
    if job.command is not None and "model" not in own:
        job = job._replace(model="")
    if not (job.check and job.prompt) and "attempts" not in own:
        job = job._replace(attempts=0)
    try:
        return checked(job)
    except HiveError as error:
        is_about_text = (job.prompt is None) == (job.command is None)
        raise entry.error(error.message, "Give it `prompt` or `cmd`." if is_about_text else error.hint) from None
