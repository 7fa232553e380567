"""A starting image of a few megabytes, for testing how images are handled rather than what is in them.

Its package managers are scripts. `npm` takes the newest version from the last part of the registry's URL,
and installs a CLI that prints that version. Version 6.6.6 is broken, and 9.9.9 never finishes installing.
"""

import io
import re
import shutil
import socket
import subprocess
import tarfile
from contextlib import contextmanager

from tests.support.engine import need
from tests.support.user import eventually

CORE = (
    "bash",
    "sh",
    "base64",
    "cat",
    "chmod",
    "cp",
    "cut",
    "env",
    "id",
    "install",
    "rm",
    "sleep",
    "stty",
    "touch",
    "tr",
)
IDLE = ("apt-get", "pip", "getent", "groupadd", "useradd", "find", "node", "git", "python3")
NPM = """#!/bin/bash
if [ "$1" = view ]; then echo "\\"${NPM_CONFIG_REGISTRY##*/}\\""; exit; fi
for word; do
  case $word in
    *@9.9.9) sleep 99 ;;
    *@6.6.6) ;;
    @anthropic-ai/*) printf '#!/bin/sh\\necho %s\\n' "${word##*@}" >/bin/claude; chmod 755 /bin/claude ;;
    @openai/*) printf '#!/bin/sh\\necho %s\\n' "${word##*@}" >/bin/codex; chmod 755 /bin/codex ;;
  esac
done
echo "$* | $(cut -c 1-27 "${SSL_CERT_FILE:-/dev/null}" | { read -r first; echo "$first"; })" >>/installed
"""
BUILD_TOOLS = {"npm": NPM} | dict.fromkeys(IDLE, "#!/bin/sh\n")


def import_image(user, name, scripts, *changes):
    """An image with bash, core utilities and these scripts, and no users."""
    programs = [shutil.which(program) for program in CORE]
    libraries = set(re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs], text=True)))
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        for path, inside in [*zip(programs, (f"bin/{p}" for p in CORE), strict=True), *((p, p) for p in libraries)]:
            tar.add(path, inside)
        files = {f"bin/{script}": text for script, text in scripts.items()}
        for path, text in (
            files | {"etc/passwd": "root:x:0:0::/:/bin/sh\n" + "agent:x:1000:1000::/:/bin/sh\n" * ("npm" in scripts)}
        ).items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755
            tar.addfile(member, io.BytesIO(text.encode()))
    flags = [f"--change={change}" for change in changes]
    user.call(["podman", "import", *flags, "-", name], stdin=archive.getvalue(), text=False)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def loopback_registry(folder):
    """A real registry. Yields its address."""
    address = f"127.0.0.1:{free_port()}"
    config = folder / "registry.yml"
    config.write_text(
        f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {folder}/blobs}}}}\nhttp: {{addr: '{address}'}}\n"
    )
    log = folder / "registry.log"
    with (
        log.open("w") as file,
        subprocess.Popen([need("docker-registry"), "serve", config], stdout=file, stderr=file) as server,
    ):
        try:
            eventually(lambda: "listening on" in log.read_text())
            yield address
        finally:
            server.kill()
