"""Runs the slow steps of making an image: with progress, the host's network settings, and nothing left behind."""

import io
import os
import re
import signal
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from hive_sandbox.engine.diagnosis import diagnose, last_words
from hive_sandbox.engine.images.catalog import STEP
from hive_sandbox.engine.podman import Podman
from hive_sandbox.errors import HiveError
from hive_sandbox.host import process
from hive_sandbox.host.certificates import BUNDLE_VARIABLES, extra_certificates
from hive_sandbox.host.files import private_folder
from hive_sandbox.host.package_indexes import PROXY_VARIABLES, index_variables
from hive_sandbox.plan import hardening, names
from hive_sandbox.plan.mounts import Mount
from hive_sandbox.plan.podman_args import mount_flag
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings
from hive_sandbox.text import Notify, duration

LENT_FILES = "/run/hive-build"
UNVERIFIED_TLS = {"NPM_CONFIG_STRICT_SSL": "false", "NODE_TLS_REJECT_UNAUTHORIZED": "0", "GIT_SSL_NO_VERIFY": "1"}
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
        parent: str,
        arguments: Mapping[str, str],
        labels: Mapping[str, str],
        files: Mapping[str, bytes],
    ) -> None:
        # Podman names its working container after the parent, and leaves it behind when interrupted.
        alias = names.image(f"{STEP}{os.urandom(6).hex()}", f"draft-{os.urandom(6).hex()}")
        with self._online() as (folder, flags, variables):
            context = private_folder(folder / "context")
            for name, data in files.items():
                (context / name).parent.mkdir(parents=True, exist_ok=True)
                (context / name).write_bytes(data)
            secrets = list((folder / "lent").iterdir())
            (context / ".hive.Containerfile").write_text(_lend(containerfile, variables, secrets))
            argv = self.podman.argv(
                "build", "--layers=false", "--force-rm", "--pull=missing", self.tls_flag, *flags,
                *(f"--secret=id=hive-{path.name},src={path}" for path in secrets),
                *(f"--build-arg={name}={value}" for name, value in {**variables, **arguments}.items()),
                *(f"--label={name}={value}" for name, value in labels.items()),
                f"--build-arg=BASE_IMAGE={alias}", f"--tag={tag}", f"--file={context}/.hive.Containerfile",
                str(context),
            )  # fmt: skip
            try:
                self.podman.call("tag", parent, alias)
                self.step(title, argv)
            except BaseException:
                remove_working_containers(self.podman, alias.removeprefix("localhost/").partition(":")[0])
                raise
            finally:
                self.podman.attempt("untag", alias, alias)

    def run_online(self, image: str, *command: str) -> process.Finished:
        """Run a command with the network that builds have."""
        with self._online() as (folder, flags, variables):
            env = (f"--env={name}={value}" for name, value in {**variables, "HOME": "/tmp"}.items())
            options = ("--rm", "--cap-drop=ALL", "--security-opt=label=disable", "--pull=never", "--entrypoint=")
            lent = mount_flag(Mount("read-only", None, LENT_FILES), folder / "lent")
            return self.podman.attempt("run", *options, lent, *flags, *env, image, *command, timeout=300)

    def smoke_test(self, image: str, *command: str) -> process.Finished:
        """Start an image the way a launch does, which also makes Podman's slow first copy for the user mapping."""
        rootful = self.podman.is_rootful()
        user = hardening.user_flags(rootful=rootful, uid=0, gid=0)
        options = (*hardening.FLAGS, *user, "--network=none", "--env=HOME=/home/agent", "--entrypoint=")
        return self.podman.attempt("run", *options, image, *command, timeout=1800)

    @contextmanager
    def _online(self) -> Iterator[tuple[Path, list[str], dict[str, str]]]:
        """Give package managers the host's indexes, proxy and certificates.

        Yields a scratch folder, whose `lent` must appear at `LENT_FILES`, then Podman flags and variables.
        """
        env = self.podman.env
        variables = index_variables(env, self.folders.user_home)
        reached = (*variables.values(), *(env.get(name, "") for name in PROXY_VARIABLES))
        flags = ["--network=host"] if any(re.search(LOOPBACK_URL, url) for url in reached) else []
        lent, apt_settings = {}, ""
        if extra := extra_certificates(env, self.folders):
            import certifi

            lent["ca.pem"] = extra + certifi.contents().encode()
            variables |= dict.fromkeys(BUNDLE_VARIABLES, f"{LENT_FILES}/ca.pem")
            apt_settings += f'Acquire::https::CAInfo "{LENT_FILES}/ca.pem";\n'
        if not self.settings.tls_verify:
            variables |= UNVERIFIED_TLS
            apt_settings += 'Acquire::https::Verify-Peer "false";\n'
        if apt_settings:
            lent["apt.conf"] = apt_settings.encode()
            variables["APT_CONFIG"] = f"{LENT_FILES}/apt.conf"
        with tempfile.TemporaryDirectory(dir=private_folder(self.folders.runtime / "builds")) as scratch:
            private_folder(Path(scratch, "lent")).chmod(0o755)
            for name, data in lent.items():
                Path(scratch, "lent", name).write_bytes(data)
                Path(scratch, "lent", name).chmod(0o644)
            yield Path(scratch), flags, variables


def _lend(containerfile: str, variables: Iterable[str], files: Iterable[Path]) -> str:
    """Give every RUN these variables and files. As ARGs and secrets, neither stays in the image."""
    declared = "".join(f"ARG {name}\n" for name in variables)
    mounts = "".join(f" --mount=type=secret,id=hive-{f.name},target={LENT_FILES}/{f.name},mode=0444" for f in files)
    text = re.sub(r"(?im)^[ \t]*FROM\s+\S+(\s+AS\s+\S+)?\s*\n", lambda found: found[0] + declared, containerfile + "\n")
    return re.sub(r"(?im)(?<!\\\n)^[ \t]*RUN(?=\s)", lambda found: found[0] + mounts, text)


def remove_working_containers(podman: Podman, prefix: str = f"hive-{STEP}") -> None:
    for name in podman.attempt("ps", "--all", "--external", "--format={{.Names}}").text.split():
        if name.startswith(prefix) and "-working-container" in name:
            podman.attempt("rm", "--force", name)


def tied_to_hive(argv: process.Argv) -> process.Argv:
    """Have the kernel end a long command if hive is killed, where util-linux can ask for that."""
    import shutil

    can_tie = sys.platform == "linux" and shutil.which("setpriv") and shutil.which(argv[0])
    return ["setpriv", "--pdeathsig=TERM", *argv] if can_tie else argv
