"""A rootless Podman with a store of its own, so that no test touches the developer's images or containers."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from hive_sandbox.engine.images.starting_image import NODE_IMAGE
from hive_sandbox.host.files import locked
from tests.support.user import User, eventually

PODMAN = os.environ.get("HIVE_TEST_PODMAN") or shutil.which("podman")
STORES = Path(os.environ.get("HIVE_TEST_STORES") or Path.home() / ".cache/hive-tests")
BUILD_VARIABLES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "NPM_CONFIG_REGISTRY", "PIP_INDEX_URL")
PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy")
ONLINE = {name: os.environ[name] for name in (*BUILD_VARIABLES, *PROXY_VARIABLES) if name in os.environ}
"""What a test needs to reach this machine's package indexes."""

NO_OUTSIDE_REGISTRY = '[[registry]]\nlocation = "docker.io"\nblocked = true\n'
DEAD_PROXY = dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), "http://127.0.0.1:9")
"""Keeps a pull on this machine even if Podman ignores its registry settings."""


def unavailable(reason):
    """A missing tool skips a test on a laptop, and fails it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(program):
    return shutil.which(program) or unavailable(f"{program} is not installed")


def remove_store(podman, env, home, runtime):
    """Delete a scratch store, whose files belong to subordinate ids, and end the pause process that Podman started."""
    script = 'umount -q "$0"/*/storage/overlay; rm -rf "$0"'
    subprocess.run([*podman, "unshare", "sh", "-c", script, home / ".local/share"], env=env, capture_output=True)
    for pid_file in runtime.glob("libpod/tmp/pause.pid"):
        with suppress(ProcessLookupError):
            os.kill(int(pid_file.read_text()), 9)
    shutil.rmtree(runtime, ignore_errors=True)


class Engine:
    def __init__(self, name, root=None):
        if not PODMAN or sys.platform != "linux" or os.geteuid() == 0:
            unavailable("engine tests need Podman on Linux and an ordinary user; scripts/test sets that up")
        version = subprocess.check_output([PODMAN, "--version"], text=True).split()[-1]
        self.is_scratch = root is not None
        self.root = root or STORES / f"{name}-{version}"
        self.runtime = Path(os.environ.get("XDG_RUNTIME_DIR", "/tmp"), f"ht-{name}-{version}")
        self.config = self.root / ".config/containers"
        # Podman 5.8 pulls without reading the user's registries.conf, but it does read this folder.
        self.registries = self.config / "registries.conf.d/tests.conf"
        self.bin = self.root / "bin"
        for folder in (self.runtime, self.registries.parent, self.bin):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        with self.lock():
            self._configure()

    def lock(self):
        return locked(self.root / "lock")

    def _configure(self):
        prefix = Path(PODMAN).parent.parent
        settings = '[engine]\nruntime = "runc"\nevents_logger = "file"\ncgroup_manager = "cgroupfs"\n'
        settings += 'lock_type = "file"\n' * self.is_scratch
        if (prefix / "conda-meta").exists():
            settings += f'helper_binaries_dir = ["{prefix}/lib/podman", "{prefix}/bin"]\n[network]\n'
            settings += 'network_backend = "netavark"\ndefault_rootless_network_cmd = "slirp4netns"\n'
            settings += f'network_config_dir = "{self.root}/networks"\n'
        # Each test has a made-up home, and this wrapper gives Podman its own back.
        own = {
            "HOME": self.root,
            "XDG_RUNTIME_DIR": self.runtime,
            "PATH": f"{prefix}/bin:/usr/bin:/usr/sbin",
        }
        exports = " ".join(f"{name}={shlex.quote(str(value))}" for name, value in own.items())
        wrapper = f'#!/bin/sh\nunset XDG_CONFIG_HOME XDG_DATA_HOME\nexport {exports}\nexec {PODMAN} "$@"\n'
        for path, text in {
            self.config / "storage.conf": '[storage]\ndriver = "overlay"\n',
            self.config / "containers.conf": settings,
            self.registries: NO_OUTSIDE_REGISTRY,
            self.bin / "podman": wrapper,
        }.items():
            if not path.exists() or path.read_text() != text:
                path.write_text(text)
                path.chmod(0o700)

    def admit(self, user):
        user.env["PATH"] = f"{self.bin}:{user.env['PATH']}"
        return user

    def ensure_real_images(self, folder):
        """Build the four real CLIs, unless a store from an earlier session already has them from these recipes."""
        with self.lock(), User.create(folder) as user:
            self.admit(user)
            refused = user.call(["podman", "pull", "--quiet", NODE_IMAGE], env=DEAD_PROXY, status=125)
            assert "is blocked" in refused.stderr, refused.stderr
            if user.call(["podman", "image", "exists", "hive-gemini"], status=None).returncode:
                user.hive("build", env=ONLINE, timeout=3000)
            listed = user.hive("list").stdout
            if "recipe changed" in listed or listed.count("\nhive-") < 5:
                user.hive("build", env=ONLINE, timeout=3000)

    def destroy(self):
        subprocess.run([self.bin / "podman", "rm", "--all", "--force", "--time=0"], capture_output=True)
        remove_store([self.bin / "podman"], None, self.root, self.runtime)

    @contextmanager
    def service(self):
        """The API service that a remote client, such as the one on macOS, talks to. Yields its URL."""
        socket = self.runtime / f"api-{os.getpid()}.sock"
        socket.unlink(missing_ok=True)
        argv = [self.bin / "podman", "system", "service", "--time=0", f"unix://{socket}"]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen(argv, cwd="/", start_new_session=True, **quiet) as process:
            try:
                eventually(socket.exists)
                yield f"unix://{socket}"
            finally:
                os.killpg(process.pid, 15)


if __name__ == "__main__":
    import tempfile

    with tempfile.TemporaryDirectory() as scratch:
        Engine("real").ensure_real_images(Path(scratch))
