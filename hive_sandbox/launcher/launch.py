"""Runs one request to its end. Prints nothing and installs no signal handler, so any thread may call it."""

import signal
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from hive_sandbox.engine.session import Ending, Session, StartFailed, Stopped
from hive_sandbox.engine.streams import Control, Streams
from hive_sandbox.errors import CANNOT_LAUNCH
from hive_sandbox.host.files import explain
from hive_sandbox.launcher.prepare import Host, Prepared, prepare, refuse_idle_limits, refuse_rootful
from hive_sandbox.launcher.stage import stage_mounts, stage_rest
from hive_sandbox.plan import names
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.model import Settings
from hive_sandbox.text import Notify, silent, size

if TYPE_CHECKING:
    from hive_sandbox.workspace.report import Report

ATTEMPTS = 4
"""A first launch may find the image missing, then the network."""


class Outcome(NamedTuple):
    run_id: str
    status: int
    cause: str
    """`exit`, `signal`, `timeout`, or `lost` when the container was killed from outside."""
    reason: str = ""
    """Why the run ended, when the status alone does not say."""
    changes: "Report | None" = None
    blocked: tuple[str, ...] = ()
    """Hosts that the gateway refused."""


def launch(
    request: Request,
    settings: Settings,
    host: Host,
    streams: Streams,
    *,
    control: Control | None = None,
    notify: Notify = silent,
    known_secrets: set[str] | None = None,
) -> Outcome:
    """`known_secrets` is filled with the run's secret values before any output, for callers that store it."""
    control = control or Control()
    if host.podman.has_machine:
        from hive_sandbox.engine.machine import start_machine

        start_machine(host.podman, host.folders, notify)
    for attempts_left in reversed(range(ATTEMPTS)):
        prepared = prepare(request, settings, host)
        if request.prompt is not None and prepared.home.no_login:
            raise prepared.home.no_login
        if not host.podman.remote:
            refuse_rootful(request, host.podman)
        refuse_idle_limits(settings, host.podman)
        try:
            return _attempt(prepared, request, settings, host, streams, control, notify, known_secrets)
        except Stopped:
            return Outcome(prepared.plan.run_id, 128 + control.signal, "signal")
        except StartFailed as failure:
            from hive_sandbox.launcher.repair import explain_failure, repair

            if not attempts_left:
                raise explain_failure(str(failure), prepared.plan, host) from None
            repair(str(failure), prepared.plan, request, settings, host, notify)
    raise AssertionError("the last attempt returns or raises")


def _attempt(
    prepared: Prepared,
    request: Request,
    settings: Settings,
    host: Host,
    streams: Streams,
    control: Control,
    notify: Notify,
    known_secrets: set[str] | None,
) -> Outcome:
    plan, guard, egress = prepared.plan, prepared.guard, prepared.egress
    secrets = dict(prepared.secrets)
    if names.GITHUB_TOKEN in plan.secrets:
        from hive_sandbox.host.github import github_token

        secrets[names.GITHUB_TOKEN] = github_token(host.env)
    if known_secrets is not None:
        known_secrets.update(secrets.values(), request.env.values(), prepared.home.sign_in.secret_values())

    with ExitStack() as stack:
        session = Session(plan, host.podman, streams, control)
        stack.callback(session.close)
        terminal = streams.stdin if plan.terminal and isinstance(streams.stdin, int) else None
        stage_mounts(prepared, host, secrets, terminal)
        egress.stage_mounts()
        if guard:
            stack.callback(guard.close)
            guard.arm(notify)
        session.spawn()

        # The container takes a while to come up, and holds its command back until all of this is done.
        stack.callback(egress.close)
        egress.start(host.podman)
        notices = stage_rest(prepared, request, host, secrets)
        if host.podman.remote:
            refuse_rootful(request, host.podman)
        if plan.image != names.image(request.agent):
            _require_current_toolchain(request.agent, plan.image, host)
        if guard:
            guard.snapshot(notify)
        sandbox = session.wait_ready()
        notices += egress.attach(sandbox)
        if plan.token_secret:
            host.podman.attempt("secret", "rm", plan.token_secret)
        for line in (*plan.notices, *notices):
            notify(line)

        ending = session.run(drop_suspend=request.is_repl, on_start=guard.started if guard else None)
        if (plan.folder / "stopped").exists():
            ending = Ending(128 + signal.SIGTERM, "signal")
        blocked = egress.finish()
        changes = guard.finish(ending.status) if guard else None
        for line in prepared.home.finish():
            notify(line)
        if session.write_error and ending.status == 128 + signal.SIGPIPE:
            reason = f"cannot write the output: {explain(session.write_error).message}"
            return Outcome(plan.run_id, CANNOT_LAUNCH, ending.cause, reason, changes, blocked)
        return Outcome(plan.run_id, *ending, _reason(ending, settings, control), changes, blocked)


def _require_current_toolchain(agent: str, image: str, host: Host) -> None:
    from hive_sandbox.engine.images.catalog import toolchain_is_current

    if not toolchain_is_current(host.podman, agent, image):
        raise StartFailed("image not known")


def _reason(ending: Ending, settings: Settings, control: Control) -> str:
    if ending.cause == "timeout":
        return f"stopped after the timeout of {settings.timeout:g} s"
    if ending.cause == "signal" and not control.signal:
        return "stopped by `hive stop`"
    if ending.cause == "lost":
        return "the sandbox was killed from outside, or ran out of memory"
    if ending == (128 + signal.SIGKILL, "exit"):
        limit = f"the limit of {size(settings.memory)}" if settings.memory else "what the machine has"
        return f"the command was killed (137), most likely for using more memory than {limit}"
    return ""
