"""The flags that shape a sandbox, which `run` and `task start` share."""

import argparse

from hive_sandbox.agents.table import BUILT_IN
from hive_sandbox.cli.context import Context
from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.settings.load import token_flags, with_flags
from hive_sandbox.settings.model import Settings

NETWORK_FLAGS = (
    ("--egress", "egress.mode", "MODE", "internet (the default: no LAN), allowlist, none or open"),
    ("--allow", "egress.allow", "TARGET", "open a host, *.domain, address or range, with an optional :PORT"),
    ("--host-port", "hostPorts", "PORT", "offer this loopback port of the host at the same port inside"),
)
VALUE_FLAGS = (
    *NETWORK_FLAGS,
    ("--mount", "mounts", "HOST:/mnt/NAME[:rw]", "mount a host folder, read-only unless :rw"),
    ("--reveal", "workspace.reveal", "PATH", "leave this secret file visible"),
    ("--timeout", "limits.timeout", "SECONDS", "stop the run after this long, with status 124"),
    ("--memory", "limits.memory", "SIZE", "limit memory, such as 4g"),
    ("--cpus", "limits.cpus", "N", "limit CPU time to this many cores"),
)


class SetOption(argparse.Action):
    """Collects (flag, option key, value) in `args.options`. `const` is the key, and a switch's value."""

    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        key, *fixed = self.const
        args.options = [*args.options, (flag, key, fixed[0] if fixed else value)]


def add_option(parser: argparse._ActionsContainer, flags: str, key: str, metavar: str, text: str) -> None:
    parser.add_argument(
        *flags.split(), action=SetOption, dest="options", const=(key,), metavar=metavar, help=text, default=[]
    )


def add_switch(parser: argparse._ActionsContainer, flag: str, key: str, value: str, text: str) -> None:
    parser.add_argument(flag, action=SetOption, dest="options", const=(key, value), nargs=0, help=text, default=[])


def add_agent(parser: argparse.ArgumentParser, *others: str, default: str | None = None) -> None:
    known = (*BUILT_IN, *others)
    text = f"{', '.join(known)}, or an agent from your config" + (f" (default: {default})" if default else "")
    action = parser.add_argument("agent", metavar="AGENT", nargs="?" if default else None, default=default, help=text)
    action.completer = lambda **_: known  # type: ignore[attr-defined]


def add_sandbox_flags(parser: argparse.ArgumentParser, *, everything: bool = True) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("what the sandbox gets")
    group.add_argument(
        "-e", "--env", action="append", default=[], metavar="NAME[=VALUE]", help="set or pass a variable"
    )
    for flag, key, metavar, text in VALUE_FLAGS if everything else NETWORK_FLAGS:
        add_option(group, flag, key, metavar, text)
    parser.set_defaults(gh_token=False)
    if everything:
        parser.add_argument("--model", default="", help="the model for the agent to use")
        group.add_argument("--gh-token", action="store_true", help="give the sandbox the host's `gh auth token`")
        group.add_argument("--ssh-agent", action="store_true", help="let the sandbox use the host's SSH agent")
    group.add_argument("--allow-root", action="store_true", help="run even on a rootful engine")
    return group


def option_flags(args: argparse.Namespace, settings: Settings) -> list[tuple[str, str, str]]:
    """The flags as (flag, option key, value) triples, for `with_flags`."""
    return [*args.options, *token_flags(settings, wanted=args.gh_token)]


def flag_settings(args: argparse.Namespace, context: Context, settings: Settings) -> Settings:
    return with_flags(settings, context.folders, option_flags(args, settings))


def flag_variables(args: argparse.Namespace, context: Context) -> dict[str, str]:
    variables = {}
    for name, equals, value in (entry.partition("=") for entry in args.env):
        if not equals and name not in context.env:
            raise HiveError(f"--env {name}: the host has no such variable", f"Export it, or write {name}=VALUE.", USAGE)
        variables[name] = value if equals else context.env[name]
    return variables
