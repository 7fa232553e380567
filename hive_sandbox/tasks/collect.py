"""Brings a clone's work into the user's repository. A sandbox reads the clone, and the host gets only a pack."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.engine.containers import list_containers
from hive_sandbox.engine.streams import Streams, sink
from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import read_untrusted
from hive_sandbox.launcher.launch import launch
from hive_sandbox.launcher.leftovers import remove_run
from hive_sandbox.launcher.prepare import Host
from hive_sandbox.settings.model import ExtraMount, Settings
from hive_sandbox.tasks.capture import scratch_folder
from hive_sandbox.tasks.clone import object_format
from hive_sandbox.tasks.model import Task
from hive_sandbox.tasks.orders import task_request
from hive_sandbox.tasks.repository import Repository, is_disk_full
from hive_sandbox.tasks.store import TaskFolder
from hive_sandbox.text import printable

EXPORT_SECONDS = 900
UNPACK_LIMIT = 100
"""As in `git fetch`, fewer objects than this are stored loose."""


class Export(NamedTuple):
    tree: str
    head: str
    others: dict[str, str]
    """Commits on other branches and in stashes, with what holds them."""
    left: list[str]


def remove_strays(task: Task, host: Host) -> None:
    """A killed supervisor's container may still be up, and writing to the clone."""
    for container in list_containers(host.podman):
        if (container.task, container.project) == (task.name, task.project):
            remove_run(host.podman, host.folders.runs / container.run_id)


def export(repository: Repository, task: Task, folder: TaskFolder, settings: Settings, host: Host) -> Export:
    with scratch_folder(folder.path) as scratch:
        shared, complaint = scratch / "shared", bytearray()
        shared.mkdir()
        for path in (folder.index, folder.tips):
            shutil.copy2(path, shared)
        script = Path(__file__).with_name("export.sh").read_text()
        arguments = (task.start, object_format(task.start))
        request = task_request(task, folder)._replace(command=script, args=arguments, labels={})
        sealed = settings._replace(
            read_only=True,
            mounts=(ExtraMount(shared, "/mnt/export", writable=True, allow_dangerous=True),),
            egress_mode="none",
            egress_allow=(),
            ports=(),
            host_ports=(),
            beads=False,
            # A toolchain that does not build must not keep the work from its branch.
            apt_packages=(),
            npm_packages=(),
            python_packages=(),
            containerfile="",
            timeout=EXPORT_SECONDS,
            memory=0,
            cpus=0,
            processes=Settings().processes,
        )
        with open(scratch / "pack", "w+b", buffering=0) as pack:
            streams = Streams(b"", sink(pack.fileno()), lambda data: complaint.extend(data[: 2000 - len(complaint)]))
            outcome = launch(request, sealed, host, streams)
            if outcome.status:
                said = outcome.reason or complaint.decode(errors="replace").strip() or "its sandbox was ended"
                problem = "the disk is full" if is_disk_full(said) else said
                raise HiveError(f"cannot collect the work: {problem}", f"The files are still in {folder.clone}.")
            pack.seek(8)
            objects = int.from_bytes(pack.read(4))
            pack.seek(0)
            receiver = ("unpack-objects", "-q") if objects < UNPACK_LIMIT else ("index-pack", "--stdin")
            repository.output(*receiver, "--strict", stdin=pack)
        return read_manifest(read_untrusted(shared / "manifest") or b"")


def read_manifest(data: bytes) -> Export:
    text, commit = data.decode(errors="replace"), "([0-9a-f]{40,64})"
    tree, head = (re.search(rf"^{key} {commit}$", text, re.MULTILINE) for key in ("tree", "head"))
    if not tree:
        raise HiveError("cannot collect the work: the sandbox named no tree", "Try `hive task continue`.")
    others = dict(re.findall(rf"^other {commit} (.*)$", text, re.MULTILINE))
    return Export(tree[1], head[1] if head else "", others, re.findall("^left (.*)$", text, re.MULTILINE))


def collect(repository: Repository, task: Task, folder: TaskFolder, settings: Settings, host: Host) -> Task:
    """Put all that is in the clone on the task's branch. Cut short at any point, it can simply run again."""
    found = export(repository, task, folder, settings, host)
    previous = repository.commit_of(task.pin) or task.result or task.start
    result = _join(repository, task, previous, found)
    kept = (f"update {task.pin}-{commit} {commit}" for commit in found.others)
    repository.update_refs([f"update {task.pin} {result}", *kept])

    current = repository.commit_of(f"refs/heads/{task.branch}")
    # `git branch` refuses to move a branch that is checked out or being rebased.
    move = ("branch", "--no-track", *(["--force"] if current else []), task.branch, result)
    is_published = current == result or (current in ("", task.published, previous) and repository.attempt(*move).ok)

    stats = repository.text("diff-tree", "-r", "-M", "--shortstat", task.start, result)
    counts = {word: int(number) for number, word in re.findall(r"(\d+) (file|insertion|deletion)", stats)}
    leftovers = [
        f"the agent's {name} is not on the branch, but kept as commit {c[:12]}" for c, name in found.others.items()
    ]
    leftovers += [f"only in {folder.clone}: {line}" for line in found.left]
    return task._replace(
        uncollected=False,
        result=result,
        published=result if is_published else task.published,
        files_changed=counts.get("file", 0),
        lines_added=counts.get("insertion", 0),
        lines_removed=counts.get("deletion", 0),
        leftovers=tuple(printable(line[:500]) for line in leftovers[:20]),
    )


def _join(repository: Repository, task: Task, previous: str, found: Export) -> str:
    """A commit with the clone's files that descends from `previous`, whatever the agent did to its history."""
    if not found.head or repository.contains(previous, found.head):
        parents = [previous]
    else:
        parents = [found.head] if repository.contains(found.head, previous) else [previous, found.head]
    if len(parents) == 1 and repository.tree_of(parents[0]) == found.tree:
        return parents[0]
    title = task.job._replace(prompt=task.instruction).title
    return repository.commit(found.tree, parents, f"{title}\n\nFrom hive task {task.name} ({task.job.agent}).\n")
