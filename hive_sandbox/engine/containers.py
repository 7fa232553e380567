"""hive's containers, secrets and network, found by name and label."""

from pathlib import Path
from typing import NamedTuple

from hive_sandbox.engine.podman import Podman
from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import locked
from hive_sandbox.plan import names
from hive_sandbox.settings.folders import Folders


class Container(NamedTuple):
    run_id: str
    agent: str
    project: Path
    folder: Path
    egress: str
    task: str
    state: str
    started: float

    @property
    def name(self) -> str:
        return names.container(self.run_id)


def list_containers(podman: Podman) -> list[Container]:
    found = []
    for row in podman.query("ps", "--all", f"--filter=label={names.RUN_LABEL}") or ():
        labels = row["Labels"]
        # An image committed from a sandbox hands its labels on to containers that are not hive's.
        if names.container(labels[names.RUN_LABEL]) in row["Names"]:
            project, folder = (names.label_path(labels.get(k, "")) for k in (names.PROJECT_LABEL, names.FOLDER_LABEL))
            agent, egress, task = (labels.get(k, "") for k in (names.AGENT_LABEL, names.EGRESS_LABEL, names.TASK_LABEL))
            run_id = labels[names.RUN_LABEL]
            found.append(Container(run_id, agent, project, folder, egress, task, row["State"], row["StartedAt"]))
    return sorted(found, key=lambda container: container.started)


def running_containers(podman: Podman) -> list[Container]:
    return [container for container in list_containers(podman) if container.state == "running"]


def pick_container(podman: Podman, wanted: str | None, project: Path) -> Container:
    """The one running sandbox that `wanted` names by id, agent or task, or else the project's only one."""
    running = running_containers(podman)
    here = [c for c in running if c.project == project and wanted in (None, c.agent, c.task)]
    found = here or [c for c in running if wanted and c.run_id.startswith(wanted.removeprefix("hive-") or "-")]
    if len(found) == 1:
        return found[0]
    if found:
        raise HiveError("several sandboxes match", f"Name one: {', '.join(c.run_id for c in found)}.", 1)
    problem = f"no running sandbox matches {wanted}" if wanted else "no sandbox is running in this project"
    raise HiveError(problem, "`hive ps` lists them.", 1)


def stop_container(podman: Podman, container: Container) -> None:
    if container.folder.is_dir():
        (container.folder / "stopped").touch()
    podman.call("stop", "--ignore", "--time=2", container.name)


def ensure_network(podman: Podman, name: str, folders: Folders) -> None:
    with locked(folders.runtime / "locks" / "network"):
        # Without Podman's DNS server a launch is quicker, and the sandbox learns no other container's name.
        created = podman.attempt("network", "create", "--disable-dns", "--label=hive.network=1", name)
        if not (created.ok or podman.attempt("network", "exists", name).ok):
            raise HiveError(f"cannot create the network {name}: {created.complaint}", "Run `hive doctor`.")
