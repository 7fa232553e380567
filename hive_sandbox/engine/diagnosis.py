"""Turns what Podman says on a failure into the cause and the cure."""

import re
from collections.abc import Mapping

from hive_sandbox.errors import HiveError
from hive_sandbox.host import checks
from hive_sandbox.host.checks import Check

HOST_FAULTS: tuple[tuple[str, tuple[Check, ...]], ...] = (
    (r"newuidmap|newgidmap|subuid|subgid|insufficient UIDs|keep-id|user namespace|single mapping",
     (checks.helper_programs, checks.subordinate_ids, checks.current_mapping, checks.user_namespaces)),
    (r"/dev/net/tun|slirp4netns|pasta|netavark|iptables|aardvark|rootless.?netns",
     (checks.helper_programs, checks.tun_device)),
    (r"cgroups in hybrid mode", (checks.runtime_for_cgroups,)),
    (r"XDG_RUNTIME_DIR|/run/user/", (checks.runtime_folder,)),
)  # fmt: skip
"""What Podman says, and the checks that find out why."""

PLAIN_FAULTS = (
    (r"no space left on device|disk quota exceeded|ENOSPC", "the disk is full",
     "Free some space (`hive prune` removes superseded images) and try again."),
    (r"(cannot|unable to) connect to podman", "Podman's service does not answer",
     "Start it (`podman machine start` on macOS), or check CONTAINER_HOST."),
    (r"cgroups in hybrid mode", "the crun runtime cannot work with this host's cgroups", "Run `hive doctor --fix`."),
    (r"keep-id is only supported in rootless", checks.ROOTFUL.problem, checks.ROOTFUL.cure),
    (r"hive-entrypoint: guards missing", "Podman started the container without seccomp, or with privileges",
     "Remove seccomp_profile and similar overrides from containers.conf."),
    (r"hive-entrypoint: no program bd\b", "Beads is switched on, but the image has no `bd`",
     "Run `hive build AGENT` with HIVE_BEADS=1, or add `bd` to your own image."),
    (r"hive-entrypoint: no program (?P<what>.*)", "the image has no `{what}` on its PATH",
     "Run `hive build AGENT`, or add it to your own image."),
    (r'"?`?bash`?"?:? (executable file )?not found', "the image has no bash", "Add bash and core utilities to it."),
    (r"unknown flag: (?P<what>\S+)", "this Podman does not know {what}",
     "hive needs Podman 4.3 or later. If your podman is a remote client, set CONTAINER_HOST or CONTAINER_CONNECTION."),
    (r"SELF_SIGNED_CERT|UNABLE_TO_(GET_ISSUER|VERIFY)|CERTIFICATE_VERIFY_FAILED|x509: ",
     "a server's certificate is not trusted",
     "Behind a TLS-inspecting proxy, save its CA certificate as ~/.hive/extra-ca.pem."),
)  # fmt: skip


def diagnose(complaint: str, env: Mapping[str, str]) -> HiveError | None:
    for pattern, suspects in HOST_FAULTS:
        if re.search(pattern, complaint, re.IGNORECASE):
            for check in suspects:
                if fault := check(env):
                    return HiveError(fault.problem, fault.cure)
    for pattern, problem, cure in PLAIN_FAULTS:
        if found := re.search(pattern, complaint, re.IGNORECASE):
            return HiveError(problem.format(**found.groupdict()), cure)
    return None


def last_words(complaint: str, lines: int = 3) -> str:
    """Podman's error without the warnings around it."""
    said = [
        line for line in complaint.splitlines() if line.strip() and not re.search(r"level=warn|^WARN\[|syslog", line)
    ]
    return "\n".join(said[-lines:]).removeprefix("Error: ") or "Podman gave no reason"
