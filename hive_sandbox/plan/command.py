"""The command line that runs inside."""

from hive_sandbox.agents.model import Agent, Words
from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.plan.request import Request

MAX_ARGUMENT_BYTES = 120_000
"""Linux refuses an argument of more than 128 KiB."""


def sandbox_command(request: Request, agent: Agent, more_autonomy: Words = (), conversation: str = "") -> Words:
    check_request(request, agent)
    if request.signing_in and agent.login:
        return (*agent.login.command, *request.args)
    if request.command is not None:
        return ("bash", "-c", "--", request.command, "bash", *request.args)

    headless = request.prompt is not None
    overridden = any(arg.partition("=")[0] in agent.autonomy_overrides for arg in request.args)
    resume = agent.resume_headless if headless else agent.resume
    if "{text}" in resume:
        resume = _fill(resume, conversation) if conversation else ()
    slots = {
        "{autonomy}": () if request.ask or overridden else (*agent.autonomy, *more_autonomy),
        "{resume}": resume if request.resume else (),
        "{model}": _fill(agent.model, request.model) if request.model else (),
        "{args}": (*(agent.events if request.events else ()), *request.args),
        "{prompt}": agent.prompt_on_stdin if request.prompt == "-" else _fill(agent.prompt, request.prompt or ""),
    }
    template = agent.headless if headless else agent.interactive
    return tuple(word for part in template for word in slots.get(part, (part,)))


def check_request(request: Request, agent: Agent) -> None:
    def refuse(message: str, hint: str) -> HiveError:
        return HiveError(message, hint, USAGE)

    if request.command is not None and (request.prompt is not None or request.resume or request.model):
        raise refuse("--cmd runs no agent, so --prompt, --continue and --model do not apply", "Drop one of them.")
    if request.prompt is not None and not request.prompt.strip():
        raise refuse("the prompt is empty", "Give it some text, or `-` to read it from stdin.")
    for asked, form, key in (
        (request.prompt, agent.headless, "prompt"),
        (request.resume, agent.resume, "continue"),
        (request.model, agent.model, "model"),
    ):
        if asked and not form:
            raise refuse(f"{agent.name} has no form for --{key}", f"Set agents.{agent.name}.{key} in your config.")
    for text in (request.command or "", request.prompt or "", request.model, *request.args, *request.env.values()):
        if "\0" in text:
            raise refuse("an argument holds a NUL character", "Pass binary data on stdin.")
        if len(text.encode(errors="replace")) > MAX_ARGUMENT_BYTES:
            raise refuse("an argument is longer than 120 kB", "Pass long text on stdin, such as with `--prompt -`.")
    for name in request.env:
        if not (name.isascii() and name.isidentifier()):
            raise refuse(f"`{name}` is not a variable name", "Write --env NAME or --env NAME=VALUE.")


def _fill(words: Words, text: str) -> Words:
    return tuple(word.replace("{text}", text) for word in words)
