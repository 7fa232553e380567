"""Runs the slow steps of making an image: with progress, the host's network settings, and nothing left behind."""

import io
import re
import signal
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from hive_sandbox.engine.diagnosis import diagnose, last_words
from hive_sandbox.engine.podman import Podman
from hive_sandbox.errors import HiveError
from hive_sandbox.host import process
from hive_sandbox.host.certificates import BUNDLE_VARIABLES, extra_certificates
from hive_sandbox.host.files import private_folder
from hive_sandbox.host.package_indexes import PROXY_VARIABLES, index_variables
from hive_sandbox.plan import hardening
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings
from hive_sandbox.text import Notify, duration

BUILD_FILES = "/run/hive-build"
HEARTBEAT_SECONDS = 15
LOOPBACK_URL = r"(^|//|@)(localhost|127\.[\d.]+|\[::1\])(:|/|$)"


class Workshop:
    def __init__(self, podman: Podman, settings: Settings, folders: Folders, notify: Notify) -> None:
        self.podman, self.settings, self.folders, self.notify = podman, settings, folders, notify
        self.tls_flag = f"--tls-verify={str(settings.tls_verify).lower()}"
        self._running: set[process.Process] = set()
        self._cancelled = False

    def step(self, title: str, argv: process.Argv, *, stdin: process.Stream = process.DEVNULL) -> None:
        """Run one long command. Its output is shown only if it fails."""
        if self._cancelled:
            raise HiveError(f"{title} was interrupted")
        self.notify(title)
        tail: deque[str] = deque(maxlen=40)
        child = process.start(
            tied_to_hive(argv), env=self.podman.env, cwd="/", stdin=stdin, stdout=process.PIPE, stderr=process.STDOUT
        )
        self._running.add(child)
        lines = (line.decode(errors="replace").rstrip() for line in io.BufferedReader(child.stdout))  # type: ignore[type-var]
        reader = threading.Thread(target=tail.extend, args=(filter(None, lines),), daemon=True)
        reader.start()
        started = time.monotonic()
        try:
            while True:
                reader.join(HEARTBEAT_SECONDS)
                if not reader.is_alive() or child.poll() is not None:
                    break
                self.notify(f"{title}, {duration(time.monotonic() - started)}: {tail[-1][:70] if tail else ''}")
        except BaseException:
            child.send_signal(signal.SIGTERM)
            raise
        finally:
            child.wait()
            self._running.discard(child)
        if child.returncode:
            output = "\n".join(tail)
            known = diagnose(output, self.podman.env)
            reason = known.message if known else last_words(output, 12 if "build" in argv else 1)
            raise HiveError(f"{title} failed: {reason}", known.hint if known else "No image has changed.")

    def cancel(self) -> None:
        """Interrupt the steps that other threads are running."""
        self._cancelled = True
        for child in list(self._running):
            child.send_signal(signal.SIGTERM)

    def build(
        self,
        title: str,
        tag: str,
        containerfile: str,
        *,
        arguments: Mapping[str, str],
        labels: Mapping[str, str],
        files: Mapping[str, bytes],
    ) -> None:
        with self._scratch() as folder, self._network() as (flags, variables):
            context = private_folder(folder / "context")
            for name, data in files.items():
                (context / name).parent.mkdir(parents=True, exist_ok=True)
                (context / name).write_bytes(data)
            # An ARG reaches every RUN as a variable, and unlike ENV it does not stay in the image.
            declared = "".join(f"ARG {name}\n" for name in variables)
            text = re.sub(
                r"(?im)^\s*FROM\s+\S+(\s+AS\s+\S+)?[ \t]*\r?\n", lambda f: f[0] + declared, containerfile + "\n"
            )
            (context / ".hive.Containerfile").write_text(text)
            self.step(
                title,
                self.podman.argv(
                    "build", "--layers=false", "--force-rm", "--pull=missing", self.tls_flag, *flags,
                    *(f"--build-arg={name}={value}" for name, value in {**variables, **arguments}.items()),
                    *(f"--label={name}={value}" for name, value in labels.items()),
                    f"--tag={tag}", f"--file={context / '.hive.Containerfile'}", str(context),
                ),
            )  # fmt: skip

    def run_online(self, image: str, *command: str) -> process.Finished:
        """Run a command with the network that builds have."""
        with self._network() as (flags, variables):
            env = (f"--env={name}={value}" for name, value in {**variables, "HOME": "/tmp"}.items())
            options = ("--rm", "--cap-drop=ALL", "--security-opt=label=disable", "--pull=never", "--entrypoint=")
            return self.podman.attempt("run", *options, *flags, *env, image, *command, timeout=300)

    def smoke_test(self, image: str, *command: str) -> process.Finished:
        """Start an image the way a launch does, which also makes Podman's slow first copy for the user mapping."""
        rootful = self.podman.is_rootful()
        user = hardening.user_flags(rootful=rootful, uid=0, gid=0)
        options = (*hardening.FLAGS, *user, "--network=none", "--env=HOME=/home/agent", "--entrypoint=")
        return self.podman.attempt("run", *options, image, *command, timeout=1800)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=private_folder(self.folders.runtime / "builds")) as folder:
            yield Path(folder)

    @contextmanager
    def _network(self) -> Iterator[tuple[list[str], dict[str, str]]]:
        """The flags and variables that give package managers the host's indexes, proxy and certificates."""
        env = self.podman.env
        variables = index_variables(env, self.folders.user_home)
        reached = (*variables.values(), *(env.get(name, "") for name in PROXY_VARIABLES))
        flags = ["--network=host"] if any(re.search(LOOPBACK_URL, url) for url in reached) else []
        with self._scratch() as folder:
            apt_settings = ""
            if extra := extra_certificates(env, self.folders):
                import certifi

                (folder / "ca.pem").write_bytes(extra + certifi.contents().encode())
                variables |= dict.fromkeys(BUNDLE_VARIABLES, f"{BUILD_FILES}/ca.pem")
                apt_settings += f'Acquire::https::CAInfo "{BUILD_FILES}/ca.pem";\n'
            if not self.settings.tls_verify:
                variables |= {
                    "NPM_CONFIG_STRICT_SSL": "false",
                    "NODE_TLS_REJECT_UNAUTHORIZED": "0",
                    "GIT_SSL_NO_VERIFY": "1",
                }
                apt_settings += 'Acquire::https::Verify-Peer "false";\n'
            if apt_settings:
                (folder / "apt.conf").write_text(apt_settings)
                variables["APT_CONFIG"] = f"{BUILD_FILES}/apt.conf"
                for path in (folder, *folder.iterdir()):
                    with suppress(OSError):
                        path.chmod(0o755)
                flags.append(f"--volume={folder}:{BUILD_FILES}:ro,z")
            yield flags, variables


def tied_to_hive(argv: process.Argv) -> process.Argv:
    """Have the kernel end a long command if hive is killed, where util-linux can ask for that."""
    import shutil

    can_tie = sys.platform == "linux" and shutil.which("setpriv") and shutil.which(argv[0])
    return ["setpriv", "--pdeathsig=TERM", *argv] if can_tie else argv
