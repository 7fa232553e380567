"""The files that make programs inside find their way out."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from hive_sandbox.plan.mounts import RUN_FILES

HOSTS = "127.0.0.1 localhost hive\n::1 localhost\n"


def stage_client_files(shared: Path, proxy_port: int) -> None:
    # A throwaway home knows no host keys, and an agent cannot answer ssh's question.
    lines = ["StrictHostKeyChecking accept-new"]
    if proxy_port:
        for name in ("connect.sh", "fetch.cjs"):
            (shared / name).write_bytes((Path(__file__).with_name("inside") / name).read_bytes())
        lines += ["Host * !localhost !127.0.0.1 !::1", f"ProxyCommand bash {RUN_FILES}/connect.sh {proxy_port} %h %p"]
    folder = shared / "home" / ".ssh"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    (folder / "config").touch(0o600)
    (folder / "config").write_text("\n".join(lines) + "\n")


def write_hosts(path: Path, containers: Mapping[str, list[str]]) -> None:
    """The host's own entries, as Podman would give them, and allowed containers. It is written in place."""
    lines = "".join(f"{address} {name}\n" for name, addresses in containers.items() for address in addresses)
    with path.open("wb") as file:
        file.write((HOSTS + lines).encode())
        with suppress(FileNotFoundError):
            file.write(Path("/etc/hosts").read_bytes())
