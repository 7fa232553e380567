import argparse
import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from hive_sandbox.cli.context import Context, warn
from hive_sandbox.cli.history import add_run_and_paths, run_and_paths
from hive_sandbox.errors import HiveError
from hive_sandbox.host import process
from hive_sandbox.text import printable
from hive_sandbox.workspace.patch import FilePatch, patches

BOLD, RED, GREEN, CYAN = "1", "31", "32", "36"
Line = tuple[str, str]
"""A colour, or "", and a text."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "hive diff [OPTION...] [RUN] [PATH...]"
    add_run_and_paths(parser)
    add_display_flags(parser)


def add_display_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stat", action="store_true", help="list the files, with how many lines changed")
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto", help="default: at a terminal")
    parser.add_argument("--no-pager", action="store_true", help="print straight to the terminal")


def run(args: argparse.Namespace, context: Context) -> int:
    history, past, paths = run_and_paths(args, context)
    found = patches(history, past, paths, context.settings.hide, context.settings.reveal)
    show_lines(_stat(found) if args.stat else _patch(found), args, context)
    for line in (f"run {past.id}: {past.report.summary() or 'no changes'}", *past.report.warnings()):
        warn(line)
    return 0


def show_lines(lines: Iterable[Line], args: argparse.Namespace, context: Context) -> None:
    at_terminal = sys.stdout.isatty()
    is_plain = context.env.get("NO_COLOR") or context.env.get("TERM") == "dumb"
    coloured = args.color == "always" or (args.color == "auto" and at_terminal and not is_plain)
    text = []
    for colour, line in lines:
        # A pipe gets the exact bytes, so that the patch applies.
        line = printable(line, keep="\t") if at_terminal or coloured else line
        text.append(f"\x1b[{colour}m{line}\x1b[m\n" if colour and coloured else f"{line}\n")
    data = os.fsencode("".join(text))
    if not (data and at_terminal and not args.no_pager and _page(data, context)):
        sys.stdout.buffer.write(data)
        sys.stdout.flush()


def _patch(found: list[FilePatch]) -> Iterator[Line]:
    for patch in found:
        yield from ((BOLD, line) for line in patch.header)
        yield from (({"+": GREEN, "-": RED, "@": CYAN}.get(line[:1], ""), line) for line in patch.body)
        if patch.remark:
            yield "", f"({patch.remark})"


def _stat(found: list[FilePatch]) -> Iterator[Line]:
    width = min(max((len(printable(patch.path)) for patch in found), default=0), 70)
    for patch in found:
        signs = [line[:1] for line in patch.body]
        kind = next((word for word in ("new", "deleted") if f"\n{word} file" in "\n".join(patch.header)), "")
        detail = patch.remark or f"+{signs.count('+')} -{signs.count('-')}"
        line = f"{printable(patch.path):{width}} | {detail}" + (f" ({kind})" if kind else "")
        yield {"new": GREEN, "deleted": RED}.get(kind, ""), line


def _page(data: bytes, context: Context) -> bool:
    """False if there is no pager."""
    try:
        pager = shlex.split(context.env.get("PAGER", "less"))
    except ValueError as error:
        raise HiveError(f"cannot read PAGER: {error}", "Correct it, or pass --no-pager.") from None
    env = {"LESS": "FRX", **context.env}
    with suppress(process.MissingProgram):
        if pager:
            with process.start(pager, env=env, cwd="/", stdin=process.PIPE, stdout=None, stderr=None) as shown:
                with suppress(KeyboardInterrupt):
                    shown.communicate(data)
                shown.wait()
            return True
    return False
