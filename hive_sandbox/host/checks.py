"""The faults that keep rootless Podman from working on a Linux host, each with its cure."""

import os
import pwd
import shutil
import stat
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.errors import HiveError
from hive_sandbox.host import process

Env = Mapping[str, str]


class Fix(NamedTuple):
    """A cure within the user's own files."""

    description: str
    apply: Callable[[], object]


class Fault(NamedTuple):
    problem: str
    cure: str
    fix: Fix | None = None
    blocking: bool = True


Check = Callable[[Env], Fault | None]

ROOTFUL = Fault(
    "the Podman engine is rootful, so an escape from the sandbox would be root on this machine",
    "Run hive as an ordinary user: `useradd -m NAME`, then sign in as NAME. Or pass --allow-root to accept the risk.",
)
HELPER_FOLDERS = ("/usr/libexec/podman", "/usr/lib/podman", "/usr/local/libexec/podman", "/usr/local/lib/podman")
PACKAGES = {
    "uidmap": ("newuidmap",),
    "runc": ("runc", "crun"),
    "slirp4netns": ("slirp4netns", "pasta"),
    "netavark": ("netavark",),
    "iptables": ("iptables", "nft"),
    "iproute2": ("ip",),
    "util-linux": ("nsenter",),
}
"""Debian's package for each need, and the programs that meet it."""


def podman_installed(env: Env) -> Fault | None:
    if not shutil.which("podman", path=env.get("PATH")):
        return Fault("Podman is not installed", "Install it: `sudo apt install podman`, or `brew install podman`.")
    version = process.run(["podman", "--version"], env=env).text.rpartition(" ")[2]
    if [int(part) for part in version.split(".")[:2] if part.isdigit()] < [4, 3]:
        return Fault(f"Podman {version} is too old", "Install Podman 4.3 or later.")
    return None


def helper_programs(env: Env) -> Fault | None:
    beside_podman = Path(shutil.which("podman", path=env.get("PATH")) or "/").resolve().parent.parent / "lib/podman"
    path = os.pathsep.join((env.get("PATH", ""), "/usr/sbin", "/sbin", *HELPER_FOLDERS, str(beside_podman)))
    missing = [name for name, programs in PACKAGES.items() if not any(shutil.which(p, path=path) for p in programs)]
    if missing:
        return Fault(
            f"Podman's helpers are missing: {', '.join(missing)}", f"Run `sudo apt install {' '.join(missing)}`."
        )
    return None


def subordinate_ids(env: Env, files: Iterable[Path] = (Path("/etc/subuid"), Path("/etc/subgid"))) -> Fault | None:
    user = pwd.getpwuid(os.getuid()).pw_name
    for file in files if os.getuid() else ():
        rows = (line.split(":") for line in (file.read_text() if file.exists() else "").splitlines())
        if sum(int(r[2]) for r in rows if len(r) == 3 and r[0] in (user, str(os.getuid())) and r[2].isdigit()) <= 1000:
            ranges = "--add-subuids 1000000-1065535 --add-subgids 1000000-1065535"
            return Fault(
                f"{user} has no range of subordinate ids in {file}",
                f"Run `sudo usermod {ranges} {user}` with a range that is free there, then `podman system migrate`.",
            )
    return None


def current_mapping(env: Env) -> Fault | None:
    """Podman keeps its user namespace, so ids that were granted after its first use do not count."""
    if not os.getuid() or _podman_info(env, "len .Host.IDMappings.UIDMap") != "1" or subordinate_ids(env):
        return None
    migrate = ["podman", "system", "migrate"]
    # That command stops every container, so with one running it is left to the user.
    is_idle = not process.run(["podman", "ps", "--quiet"], env=env).text
    fix = Fix(f"run `{' '.join(migrate)}`", lambda: process.run(migrate, env=env, cwd="/")) if is_idle else None
    return Fault("Podman has not taken up your subordinate ids", f"Run `{' '.join(migrate)}`.", fix)


def user_namespaces(env: Env) -> Fault | None:
    for name, on in (("user/max_user_namespaces", 15000), ("kernel/unprivileged_userns_clone", 1)):
        if (switch := Path("/proc/sys", name)).exists() and switch.read_text().strip() == "0":
            return Fault("user namespaces are switched off", f"Run `sudo sysctl {name.replace('/', '.')}={on}`.")
    return None


def tun_device(env: Env, device: str = "/dev/net/tun") -> Fault | None:
    if not os.access(device, os.R_OK | os.W_OK):
        return Fault(f"you cannot use {device}, so sandboxes get no network", f"Run `sudo chmod 666 {device}`.")
    return None


def runtime_folder(env: Env) -> Fault | None:
    folder = env.get("XDG_RUNTIME_DIR")
    if folder and not (os.path.isdir(folder) and os.stat(folder).st_uid == os.getuid()):
        return Fault(
            f"XDG_RUNTIME_DIR names {folder}, which is not a folder of yours",
            "Sign in directly rather than through su, or unset XDG_RUNTIME_DIR.",
        )
    return None


def runtime_for_cgroups(env: Env) -> Fault | None:
    is_hybrid = os.path.exists("/sys/fs/cgroup/unified/cgroup.procs")
    if not is_hybrid or _podman_info(env, ".Host.OCIRuntime.Name") not in ("crun", ""):
        return None
    problem = "the crun runtime cannot work with this host's hybrid cgroups"
    if not shutil.which("runc", path=env.get("PATH")):
        return Fault(problem, "Run `sudo apt install runc`, then `hive doctor --fix`.")
    file = _config_folder(env) / "containers.conf"
    return Fault(problem, "Run `hive doctor --fix` to use runc.", _setting(file, "engine", "runtime", "runc"))


def storage_driver(env: Env) -> Fault | None:
    if _podman_info(env, ".Store.GraphDriverName") != "vfs":
        return None
    problem = "Podman uses the vfs storage driver, which copies the whole image at every launch"
    file = _config_folder(env) / "storage.conf"
    if any(
        process.run(["podman", *kind, "--quiet"], env=env).text for kind in (["images"], ["ps", "-a"], ["volume", "ls"])
    ):
        cure = f'Save your images and volumes, run `podman system reset`, and set driver = "overlay" in {file}.'
        return Fault(problem, cure, blocking=False)
    root = Path(_podman_info(env, ".Store.GraphRoot"))
    setting = _setting(file, "storage", "driver", "overlay")

    def switch() -> None:
        # Podman remembers the driver in its store, which is empty, and would overrule the file.
        setting.apply()
        root.rename(root.with_name(f"{root.name}.vfs-{os.getpid()}"))

    fix = Fix(f"{setting.description}, and set the empty store {root} aside", switch)
    return Fault(problem, "Run `hive doctor --fix` to use overlay.", fix, blocking=False)


def require_fit_store(env: Env) -> None:
    """Only an empty store can change its driver, so this comes before the first image. A user may still choose vfs."""
    file = _config_folder(env) / "storage.conf"
    if (fault := storage_driver(env)) and fault.fix and not (file.exists() and b'"vfs"' in file.read_bytes()):
        raise HiveError(fault.problem, f'{fault.cure} To keep it, set driver = "vfs" in {file}.')


def closed_parent(paths: Iterable[Path]) -> Fault | None:
    """Inside the user namespace, rights that come from a group or from being root do not open a folder."""
    for folder in dict.fromkeys(parent for path in paths for parent in reversed(path.parents)):
        found = folder.stat() if os.path.exists(folder) else None
        is_own = found and (found.st_uid, found.st_gid) == (os.getuid(), os.getgid())
        if found and not is_own and not found.st_mode & stat.S_IXOTH:
            return Fault(
                f"the sandbox's user mapping cannot pass through {folder}",
                f"Run `chmod o+x {folder}` (as its owner), or move the project.",
            )
    return None


LINUX_CHECKS: dict[str, Check] = {
    "Podman's helpers are installed": helper_programs,
    "you have subordinate ids": subordinate_ids,
    "Podman uses them": current_mapping,
    "user namespaces are on": user_namespaces,
    "/dev/net/tun is usable": tun_device,
    "your run-time folder is in order": runtime_folder,
    "the storage driver shares layers": storage_driver,
    "the container runtime suits the cgroups": runtime_for_cgroups,
}


def _podman_info(env: Env, field: str) -> str:
    return process.run(["podman", "info", f"--format={{{{{field}}}}}"], env=env, cwd="/").text


def _config_folder(env: Env) -> Path:
    return Path(env.get("XDG_CONFIG_HOME") or f"{env.get('HOME') or Path.home()}/.config", "containers")


def _setting(file: Path, section: str, key: str, value: str) -> Fix:
    def apply() -> None:
        import tomlkit

        document = tomlkit.parse(file.read_text() if file.exists() else "")
        document.setdefault(section, tomlkit.table())[key] = value
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(tomlkit.dumps(document))

    return Fix(f'set {key} = "{value}" in {file}', apply)
