import argparse

from hive_sandbox.cli import run_flags
from hive_sandbox.cli.context import Context
from hive_sandbox.cli.foreground import has_terminal, run_in_foreground
from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.plan.request import Request

EXAMPLES = """examples:
  hive run claude
  hive run claude --continue -p 3000
  git diff | hive run codex --read-only --prompt "review this diff"
  hive run gemini --egress none --cmd "npm test"
  hive run copilot -- --version          what follows -- goes to the agent"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "hive run AGENT [OPTION...] [-- ARG...]"
    parser.epilog = EXAMPLES
    parser.set_defaults(passed_on=())
    run_flags.add_agent(parser)
    parser.add_argument("--cmd", metavar="SHELL", help="run one shell command instead of the agent")
    parser.add_argument("--prompt", metavar="TEXT", help="run the agent once, with no REPL; - reads stdin")
    parser.add_argument("--continue", dest="resume", action="store_true", help="go on with the last conversation here")
    parser.add_argument("--ask", action="store_true", help="start without the agent's high-autonomy flag")
    parser.add_argument("--dry-run", action="store_true", help="show the plan and the Podman command, and stop")
    parser.add_argument("--json", action="store_true", help="with --dry-run, show the plan as JSON")
    parser.add_argument("-q", "--quiet", action="store_true", help="print no status lines")
    group = run_flags.add_sandbox_flags(parser)
    run_flags.add_option(group, "-p --publish", "ports", "[HOST:]PORT", "publish a port on the host's loopback")
    run_flags.add_switch(group, "--read-only", "workspace.readOnly", "true", "mount the workspace read-only")
    run_flags.add_switch(group, "--no-snapshot", "workspace.snapshot", "false", "skip the snapshot, and so undo")
    run_flags.add_switch(group, "--writable-config", "agentConfig.mode", "rw", "let the agent change your agent config")


def run(args: argparse.Namespace, context: Context) -> int:
    if args.json and not args.dry_run:
        raise HiveError("--json goes with --dry-run", "For the agent's own JSON, pass its flag after --.", USAGE)
    context.quiet = args.quiet
    settings = run_flags.flag_settings(args, context, context.settings)
    request = Request(
        agent=args.agent,
        workspace=context.project,
        command=args.cmd,
        prompt=args.prompt,
        args=args.passed_on,
        ask=args.ask,
        resume=args.resume,
        model=args.model,
        env=run_flags.flag_variables(args, context),
        ssh_agent=args.ssh_agent,
        allow_root=args.allow_root,
        terminal=args.prompt is None and has_terminal(for_command=args.cmd is not None),
    )
    if args.dry_run:
        from hive_sandbox.cli.dry_run import show_plan

        return show_plan(request, settings, context, as_json=args.json)
    return run_in_foreground(request, settings, context)
