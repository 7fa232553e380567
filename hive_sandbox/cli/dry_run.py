"""Shows a launch plan."""

import shlex

from hive_sandbox.cli.context import Context, print_json
from hive_sandbox.host.package_indexes import without_credentials
from hive_sandbox.launcher.prepare import Host, prepare
from hive_sandbox.plan.podman_args import run_args
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.model import Settings
from hive_sandbox.text import printable


def show_plan(request: Request, settings: Settings, context: Context, *, as_json: bool) -> int:
    plan = prepare(request, settings, Host(context.env, context.folders, context.podman)).plan
    env = {name: without_credentials(value) for name, value in plan.env.items()}
    argv = context.podman.argv(*run_args(plan))
    if as_json:
        print_json(
            agent=request.agent,
            image=plan.image,
            command=plan.command,
            egress=settings.egress_mode,
            network=plan.network,
            mounts=[mount._asdict() for mount in plan.mounts],
            env=env,
            secrets=plan.secrets,
            timeout=plan.timeout or None,
            terminal=plan.terminal,
            notices=plan.notices,
            podman=argv,
        )
        return 0
    sections = {
        "image": [plan.image],
        "command": [shlex.join(plan.command)],
        "network": [f"{settings.egress_mode} ({plan.network})"],
        "mounts": [f"{m.target}  {m.kind}" + (f"  from {m.source}" if m.source else "") for m in plan.mounts],
        "env": [f"{name}={value}" for name, value in env.items()],
        "secrets": plan.secrets,
        "notices": plan.notices,
        "podman": [shlex.join(argv)],
    }
    for title, lines in sections.items():
        for index, line in enumerate(lines):
            print(f"{'' if index else title:9}{printable(line)}")
    return 0
