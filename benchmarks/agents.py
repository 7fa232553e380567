"""The real CLIs: start-up against a plain `npm install -g` image, time to the REPL, image sizes and updates."""

import json
import time

from benchmarks.baseline import install_baseline
from benchmarks.harness import compare, git_project, ms, report, settle
from benchmarks.launch import HEADER, row, single
from hive_sandbox.agents.table import BUILT_IN
from tests.support.engine import ONLINE
from tests.support.model_api import AGENTS, READY, ModelApi
from tests.support.terminal import Terminal
from tests.support.user import HIVE


def plain_image(user, agent):
    name = f"localhost/plain-{agent}"
    lent = [f"--volume={path}:{path}:ro" for path in {ONLINE.get("SSL_CERT_FILE")} - {None}]
    env = [
        f"--env={key}={value}"
        for key, value in (ONLINE | {"NODE_EXTRA_CA_CERTS": ONLINE.get("SSL_CERT_FILE", "")}).items()
    ]
    install = ("npm", "install", "--global", "--cache=/tmp/npm", BUILT_IN[agent].package)
    user.podman("run", "--replace", "--name=plain-build", "--user=0", *lent, *env, "hive-base", *install)
    user.podman("commit", "--change=USER agent", "plain-build", name)
    user.podman("rm", "plain-build")
    return name


def time_to_prompt(user, api, agent):
    with Terminal(user, "run", agent, *api.flags, env=api.env(agent)) as terminal:
        started = time.perf_counter()
        terminal.expect(READY[agent])
        return time.perf_counter() - started


def run(user):
    git_project(user, 2000)
    # The CLIs must have no way out, so both sides go without a network here.
    baseline = user.write("~/offline", "", 0o755)
    with open(install_baseline(user)) as script:
        baseline.write_text(script.read().replace("--network hive-baseline", "--network none"))
    rows = []
    for agent in ("copilot", "gemini"):
        image = plain_image(user, agent)
        pair = {
            "baseline": [baseline, image, f"{agent} --version"],
            "hive": [HIVE, "run", agent, "--egress", "none", "--", "--version"],
        }
        rows.append(row(f"`{agent} --version`", single(user, pair, 7)))
        user.podman("rmi", image)
    report("Against a plain `npm install -g` image", HEADER, rows)

    images = {image["name"]: image for image in json.loads(user.hive("list", "--json").stdout)["images"]}
    rows = []
    with ModelApi() as api:
        for agent in AGENTS:
            taken = sorted(settle(user) or time_to_prompt(user, api, agent) for _ in range(5))
            image = images[f"hive-{agent}"]
            rows.append([agent, image["cliVersion"], ms(taken[2]), f"{image['size'] / 1e6:,.0f} MB"])
    rows.append(["base", "", "", f"{images['hive-base']['size'] / 1e6:,.0f} MB"])
    report("Agents", ("Image", "Version", "To the REPL's prompt", "Size, base included"), rows)

    check = compare({"update": lambda: user.hive("update", env=ONLINE, timeout=3000)}, 3)["update"]
    started = time.perf_counter()
    user.hive("update", "--force", env=ONLINE, timeout=3000)
    rebuild = time.perf_counter() - started
    report(
        "`hive update`",
        ("Nothing new", "Rebuilding without cache", "ratio"),
        [[ms(check), ms(rebuild), f"{rebuild / check:.0f}x"]],
    )
