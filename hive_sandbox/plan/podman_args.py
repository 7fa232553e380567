"""A plan as arguments for `podman run`."""

import os
from pathlib import Path

from hive_sandbox.plan import hardening
from hive_sandbox.plan.launch_plan import LaunchPlan
from hive_sandbox.plan.mounts import RUN_FILES, WORKSPACE, Mount

ENTRYPOINT = f"{RUN_FILES}/entrypoint.sh"


def run_args(plan: LaunchPlan) -> list[str]:
    links = plain_links(plan)
    return [
        "run",
        f"--name={plan.name}",
        *hardening.FLAGS,
        *plan.user,
        *plan.limits,
        f"--network={plan.network}",
        *(f"--label={key}={value}" for key, value in plan.labels.items()),
        *(mount_flag(mount, links.get(mount, mount.source)) for mount in plan.mounts),
        *([f"--secret={plan.token_secret},type=mount,target=/hive/github-token"] if plan.token_secret else []),
        *([f"--pidfile={plan.folder / 'pid'}"] if plan.local else []),
        "--interactive",
        *(["--tty"] if plan.terminal else []),
        "--sig-proxy=false",
        detach_flag(remote=not plan.local),
        f"--workdir={WORKSPACE}",
        "--entrypoint=bash",
        plan.image,
        ENTRYPOINT,
        "run",
        plan.run_id,
        *plan.command,
    ]


def detach_flag(*, remote: bool) -> str:
    """Podman holds Ctrl-P back as the start of its detach keys. A remote client must have some: rare ones."""
    return "--detach-keys=" + ("ctrl-^,ctrl-@,ctrl-],ctrl-@,ctrl-_,ctrl-^" if remote else "")


def plain_links(plan: LaunchPlan) -> dict[Mount, Path]:
    """Links to make for sources whose names Podman's flags cannot spell."""
    return {
        mount: plan.folder / f"source-{index}"
        for index, mount in enumerate(plan.mounts)
        if mount.source and not can_spell(os.fspath(mount.source), overlay=mount.kind == "overlay")
    }


def can_spell(path: str, *, overlay: bool) -> bool:
    return path.isprintable() and not (overlay and any(character in path for character in ":,\\"))


def mount_flag(mount: Mount, source: Path | None) -> str:
    if mount.kind == "overlay":
        return f"--volume={source}:{mount.target}:O"
    target = _csv(f"dst={mount.target}")
    if mount.kind == "tmpfs":
        return f"--mount=type=tmpfs,{target},U=true,notmpcopyup,tmpfs-mode=0755"
    return f"--mount=type=bind,{_csv(f'src={source}')},{target}{',ro=true' if mount.kind == 'read-only' else ''}"


def _csv(field: str) -> str:
    return '"' + field.replace('"', '""') + '"' if any(character in field for character in ',"\n\r') else field
