import argparse
import os
from pathlib import Path

from hive_sandbox.cli.context import Context
from hive_sandbox.errors import HiveError
from hive_sandbox.settings.project import PROJECT_FILE

TOOLCHAINS = (
    ("go.mod", "apt", ("golang",)),
    ("Cargo.toml", "apt", ("cargo", "rustfmt", "pkg-config")),
    ("pom.xml", "apt", ("default-jdk-headless", "maven")),
    ("build.gradle*", "apt", ("default-jdk-headless",)),
    ("Gemfile", "apt", ("ruby-full", "bundler")),
    ("composer.json", "apt", ("php-cli", "composer")),
    ("mix.exs", "apt", ("elixir",)),
    ("CMakeLists.txt", "apt", ("cmake", "pkg-config")),
    ("meson.build", "apt", ("meson", "pkg-config")),
    ("pnpm-lock.yaml", "npm", ("pnpm",)),
    ("bun.lock*", "npm", ("bun",)),
    ("poetry.lock", "python", ("poetry",)),
    ("Pipfile", "python", ("pipenv",)),
    ("tox.ini", "python", ("tox",)),
)
DEV_SERVERS = (("vite.config.*", 5173), ("next.config.*", 3000), ("astro.config.*", 4321), ("manage.py", 8000))

STARTER = """# hive's settings for this project. Whatever tightens the sandbox applies at once.
# Packages, ports, mounts and other widening apply after `hive trust`.
version: 1

# Built once into a layer on the agent's image, which already has Node, Python, uv and a C toolchain.
packages:
{packages}
# containerfile: .hive/Containerfile

{ports}
# hostPorts: [5432]

# egress:
#   mode: allowlist
#   allow: [example.com]

# workspace:
#   hide: [config/production.yaml]
#   reveal: [.env.test]
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It lists the toolchains that the project's files call for. Edit it, then run `hive trust`."


def run(args: argparse.Namespace, context: Context) -> int:
    path = context.project / PROJECT_FILE
    if os.path.lexists(path):
        raise HiveError(f"{PROJECT_FILE} already exists", "Edit it, or remove it first.", 1)
    path.write_text(starter(context.project))
    context.say(f"wrote {PROJECT_FILE}; read it, then run `hive trust`")
    return 0


def starter(project: Path) -> str:
    lines = []
    for kind, example in (("apt", "sqlite3"), ("npm", "typescript"), ("python", "pytest")):
        found = {
            name: marker
            for marker, of, names in TOOLCHAINS
            if of == kind and any(project.glob(marker))
            for name in names
        }
        lines.append(f"  {kind}:" if found else f"  # {kind}: [{example}]")
        lines += [f"    - {name}  # for {marker}" for name, marker in found.items()]
    ports = [port for marker, port in DEV_SERVERS if any(project.glob(marker))]
    return STARTER.format(packages="\n".join(lines), ports=f"# ports: {ports or [3000]}")
