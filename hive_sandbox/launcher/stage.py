"""Writes a run's files, in two rounds: what Podman needs first, and the rest while the container starts."""

import os
from collections.abc import Mapping
from pathlib import Path

from hive_sandbox.engine.assets import asset
from hive_sandbox.errors import HiveError
from hive_sandbox.home.git_settings import stage_git_settings
from hive_sandbox.host.files import private_folder
from hive_sandbox.host.package_indexes import npm_registries
from hive_sandbox.launcher.prepare import Host, Prepared
from hive_sandbox.plan import names
from hive_sandbox.plan.mounts import HOME
from hive_sandbox.plan.podman_args import plain_links
from hive_sandbox.plan.request import Request


def stage_mounts(prepared: Prepared, host: Host, secrets: Mapping[str, str], terminal: int | None) -> None:
    plan, shared = prepared.plan, prepared.home.staging.shared
    shared.mkdir()
    (shared / "entrypoint.sh").write_bytes(asset("entrypoint.sh").read_bytes())
    variables = {**plan.env, **secrets}
    if terminal is not None and (size := os.get_terminal_size(terminal)).columns:
        variables["HIVE_TERMINAL_SIZE"] = f"rows {size.lines} cols {size.columns}"
    if plan.token_secret:
        (plan.folder / "has-secret").touch()
        token = variables.pop(names.GITHUB_TOKEN).encode()
        host.podman.call("secret", "create", plan.token_secret, "-", stdin=token)
    # In a file, no value shows in an argument list or in `podman inspect`.
    with open(shared / "env", "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(os.fsencode("".join(f"{name}={value}\0" for name, value in variables.items())))

    for mount in plan.mounts:
        if mount.kind == "read-write" and mount.source and _is_own(mount.source, host):
            if os.path.realpath(mount.source) != str(mount.source):
                hint = "Remove the link. To keep hive's state elsewhere, set HIVE_HOME."
                raise HiveError(f"refusing to mount {mount.source}: a link leads it out of hive's folder", hint)
            if not mount.source.exists():
                private_folder(mount.source)
    for mount, link in plain_links(plan).items():
        link.symlink_to(mount.source or "")
    prepared.home.stage_mounts(plan.note)


def stage_rest(prepared: Prepared, request: Request, host: Host, secrets: Mapping[str, str]) -> list[str]:
    """Returns notices."""
    staging = prepared.home.staging
    stage_git_settings(staging, request.project, host.env, prepared.policy, secrets)
    if prepared.certificates:
        (staging.shared / "extra-ca.pem").write_bytes(prepared.certificates)
    if registries := npm_registries(host.env, host.folders.user_home):
        staging.write(f"{HOME}/.npmrc", "".join(f"{key}={url}\n" for key, url in registries.items()).encode())
    return prepared.home.stage_rest({**prepared.plan.env, **secrets})


def _is_own(path: Path, host: Host) -> bool:
    return str(path).startswith((f"{host.folders.home}/", f"{host.folders.cache}/", f"{host.folders.runtime}/"))
