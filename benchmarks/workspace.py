"""What workspace safety adds to a repeat launch."""

import sys
import time
from functools import partial

from benchmarks.harness import compare, fill, ms, report, settle

# The comparison is the same launch with no guards at all, as a task's private clone gets. No flag offers that.
LAUNCH = """import sys
from hive_sandbox.cli import main, run
if sys.argv.pop(1) == "unguarded":
    request = run.Request
    run.Request = lambda **fields: request(**fields, clone_of=fields["workspace"])
main.main()"""


def run(user):
    user.write("~/.gitconfig", "[user]\nname = Bench\nemail = bench@example.invalid\n[gc]\nautoDetach = false\n")
    modules, rows = user.home / "node_modules", []
    fill(modules, 100_000, size=100, suffix=".js")
    for files in (2_000, 50_000):
        project = user.home / f"project-{files}"
        fill(project / "src", files)
        (project / ".gitignore").write_text("node_modules\n.env\n")
        (project / ".env").write_text("TOKEN=made-up\n")
        for command in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Start"), ("gc", "-q")):
            user.git(*command, cwd=project)
        rows.append((f"{files:,} files", *measure(user, project)))
        modules.rename(project / "node_modules")
        rows.append((f"{files:,} files, and 100,000 in node_modules", *measure(user, project)))
        (project / "node_modules").rename(modules)
    header = ("Project", "First launch", "Unguarded", "Guarded", "Added", "Added when a file changes")
    report("Workspace safety", header, rows)


def measure(user, project):
    def launch(how, command="true"):
        user.call([sys.executable, "-P", "-c", LAUNCH, how, "run", "claude", "--cmd", command], cwd=project)

    started = time.perf_counter()
    launch("guarded")
    first = time.perf_counter() - started
    contestants = {how: partial(launch, how) for how in ("unguarded", "guarded")}
    contestants["edit"] = partial(launch, "guarded", "echo $RANDOM >> notes.txt")
    bare, guarded, edit = compare(contestants, before=lambda: settle(user)).values()
    return map(ms, (first, bare, guarded, guarded - bare, edit - bare))
