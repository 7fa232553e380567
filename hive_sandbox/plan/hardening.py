"""Every hardening flag, with its reason."""

from hive_sandbox.plan.mounts import HOME

FLAGS = (
    # The agent needs no privilege, and must not gain any through a setuid program.
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    # SELinux would need the user's files relabelled, and that is permanent.
    "--security-opt=label=disable",
    # Nothing written outside the mounts lasts, or reaches the image.
    "--rm",
    "--read-only",
    "--image-volume=tmpfs",
    f"--mount=type=tmpfs,dst={HOME},U=true,tmpfs-mode=0700",
    # Stated, because containers.conf can share these with the host.
    "--pid=private",
    "--ipc=private",
    "--uts=private",
    # Output can hold secrets, and so can the proxy variables that Podman would copy into its records.
    "--log-driver=none",
    "--http-proxy=false",
    # An image's own commands never run, and no image arrives unasked.
    "--no-healthcheck",
    "--systemd=false",
    "--pull=never",
    # Gemini ties saved credentials to the host name.
    "--hostname=hive",
)


def user_flags(*, rootful: bool, uid: int, gid: int) -> tuple[str, ...]:
    """Make `agent` the invoking user, so that the files it creates are that user's."""
    # A rootful engine cannot map ids, so there the user keeps their own.
    mapping = (f"--user={uid}:{gid}",) if rootful else ("--userns=keep-id:uid=1000,gid=1000", "--user=1000:1000")
    return (*mapping, f"--passwd-entry=agent:*:$UID:$GID::{HOME}:/bin/bash")
