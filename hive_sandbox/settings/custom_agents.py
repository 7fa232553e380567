"""Rows of the agent table that the user's config adds."""

from hive_sandbox.agents.model import Agent, ApiKey, Words
from hive_sandbox.agents.table import BUILT_IN
from hive_sandbox.settings import values
from hive_sandbox.settings.node import Node

KEYS = (
    "package", "command", "prompt", "autonomy", "continue", "model", "configFolder", "include", "sessions",
    "keyVariables", "apiHosts", "env",
)  # fmt: skip
RESERVED = (*BUILT_IN, "base", "all", "agents", "bootstrap")

variable_name = values.matching(r"[A-Za-z_]\w*", "a variable name", "Use letters, digits and _.")
npm_package = values.matching(
    r"(@[\w.-]+/)?\w[\w.-]*(@[\w.^~<>=*+-]+)?", "an npm package", "Write NAME or NAME@VERSION."
)


def read_agents(node: Node) -> dict[str, Agent]:
    return {name: _agent(Node(name, entry.where), entry) for name, entry in node.table().items()}


def _agent(name_node: Node, node: Node) -> Agent:
    name = values.matching(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", "an agent name", "Use lower case and dashes.")(name_node)
    if name in RESERVED:
        raise node.error(f"the name {name} is taken", "Choose another.")
    table = values.fields(node, KEYS, required=("package", "command"))

    def entry(key: str) -> Node:
        return table.get(key, Node(None, node.where))

    program, *fixed = _words(table["command"]) or (name,)
    prompt = _words(entry("prompt"), needs="{prompt}")
    # The words before the first flag or the prompt name a subcommand, and options go after them.
    split = next((i for i, word in enumerate(prompt) if word.startswith("-") or "{text}" in word), 0)
    options = ("{autonomy}", "{resume}", "{model}", "{args}")
    folder = _home_path(table["configFolder"]) if "configFolder" in table else ""
    return Agent(
        name=name,
        package=npm_package(table["package"]),
        interactive=(program, *fixed, *options),
        headless=(program, *fixed, *prompt[:split], *options, "{prompt}") if prompt else (),
        prompt=prompt[split:],
        autonomy=_words(entry("autonomy")),
        resume=_words(entry("continue")),
        resume_headless=_words(entry("continue")),
        model=_words(entry("model"), needs="{model}"),
        config_folder=folder,
        projected=values.each(values.inner_path)(entry("include")) or ("*",),
        private=("auth.json", "*credentials*", "*token*.json", ".env", "sessions", "history*", "node_modules"),
        sessions=values.each(_home_path)(entry("sessions")),
        env={variable_name(Node(key, value.where)): value.text() for key, value in entry("env").table().items()},
        keys=values.each(_key)(entry("keyVariables")),
        api_hosts=values.each(Node.text)(entry("apiHosts")),
    )


def _words(node: Node, needs: str = "") -> Words:
    import shlex

    try:
        words = shlex.split(node.text()) if isinstance(node.value, str) else [item.text() for item in node.items()]
    except ValueError as error:
        raise node.error(str(error).lower(), "Close the quote, or write the words as a list.") from None
    if words and needs and not any(needs in word for word in words):
        raise node.error(f"{needs} is missing", f'Show where it goes, such as "--flag {needs}".')
    return tuple(word.replace(needs, "{text}") if needs else word for word in words)


def _home_path(node: Node) -> str:
    return values.inner_path(Node(node.text().removeprefix("~/"), node.where))


def _key(node: Node) -> ApiKey:
    if isinstance(node.value, str):
        return ApiKey(variable_name(node))
    keys = ("name", "endpointVariable", "endpoint")
    table = values.fields(node, keys, required=keys)
    return ApiKey(variable_name(table["name"]), variable_name(table["endpointVariable"]), table["endpoint"].text())
