"""Draws the README's picture from a real terminal session: real Claude Code, with a scripted model."""

import json
from html import escape
from pathlib import Path

from tests.support.model_api import ModelApi
from tests.support.terminal import Terminal
from tests.support.user import eventually

COLUMNS, ROWS = 104, 40
COMMANDS = ('hive run claude --prompt "add a health check"', "hive diff --stat", "hive undo")
WORK = """printf 'def health():\\n    return "ok"\\n' >> app.py; git commit -qam 'Add a health check'
mkdir .vscode; echo '{"version": "2.0.0"}' > .vscode/tasks.json"""
ANSWER = "Added health() to app.py and committed it. I also added an editor task."
FRAME = """<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-size="14"
 font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace">
<rect width="100%" height="100%" rx="8" fill="#16181d"/>
{lines}
</svg>
"""


class Model(ModelApi):
    def anthropic(self, request, answer):
        return super().anthropic(request, ANSWER)


def record(user, api):
    user.write("app.py", "from server import app\n")
    user.write(".gitignore", ".env\n")
    user.make_repository()
    user.write(".env", "DATABASE_PASSWORD=made-up\n")
    user.write("~/.claude/CLAUDE.md", "Be brief.\n")
    user.write("~/.hive/config.yaml", json.dumps({"egress": {"mode": "none"}, "hostPorts": [api.port]}))
    env = api.env("claude") | {"PS1": "$ ", "PAGER": "cat"}
    with Terminal(user, "--norc", env=env, size=(ROWS, COLUMNS), program="bash") as terminal:
        terminal.expect("$")
        for command in COMMANDS:
            terminal.send(f"{command}\r")
            terminal.expect(f"$ {command}")
            eventually(lambda: terminal.read() or terminal.text.endswith("\n$"), 60)
        return terminal.text.splitlines()[:-1]


def run(user):
    with Model() as api:
        api.script = lambda _prompt: WORK
        lines = record(user, api)
    colours = {"$": "#ffffff", "hive:": "#e5b567"}
    drawn = (
        f'<text x="16" y="{30 + 20 * row}" fill="{colours.get(line.partition(" ")[0], "#a9b1bd")}" '
        f'xml:space="preserve">{escape(line)}</text>'
        for row, line in enumerate(lines)
    )
    picture = Path("docs/run.svg").resolve()
    width = 32 + round(8.5 * max(map(len, lines)))
    picture.write_text(FRAME.format(width=width, height=28 + 20 * len(lines), lines="\n".join(drawn)))
    print(f"Wrote {picture}")
