"""The shape of a row in the agent table."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

Document = dict[str, Any]
"""A parsed JSON or TOML file."""
Words = tuple[str, ...]
NOTHING: Mapping[str, Any] = MappingProxyType({})

LOGIN_FOLDER = "/hive/login"


class ApiKey(NamedTuple):
    variable: str
    endpoint_variable: str = ""
    """Points the agent at another API address. The gateway needs it to keep the key outside."""
    endpoint: str = ""
    """The API address while `endpoint_variable` is unset."""


class Credential(NamedTuple):
    """What a login file is worth to a sandbox: never a refresh token of the host's."""

    variables: Mapping[str, str] = NOTHING
    files: Mapping[str, Document] = NOTHING
    """By path in the config folder."""
    expires: float | None = None


class Login(NamedTuple):
    file: str
    """Where the CLI saves its login, in its config folder."""
    borrow: Callable[[Document], Credential | None]
    command: Words = ()
    """Signs in with no browser callback."""
    shared: bool = False
    """Its tokens rotate, so sandboxes share hive's one file in `LOGIN_FOLDER` and refresh it there."""
    folder_variable: str = ""
    """Points the CLI at `LOGIN_FOLDER`. Without one, `file` becomes a link into that folder."""
    keep: Callable[[Document], Credential | None] | None = None
    """Reads hive's own login when it is not shared, where that differs from `borrow`."""
    caution: str = ""
    """Said when the host's login is borrowed."""
    hint: str = ""
    """Said before `command` runs."""


class Setup(NamedTuple):
    """What an agent's `configure` may look at."""

    env: Mapping[str, str]
    """The sandbox's variables, secrets included."""
    files: frozenset[str]
    """The login files that it gets."""


class Agent(NamedTuple):
    name: str
    package: str
    """On npm."""
    interactive: Words
    headless: Words
    """Command lines. `{autonomy}`, `{resume}`, `{model}`, `{args}` and `{prompt}` stand for the words below."""
    autonomy: Words = ()
    autonomy_overrides: Words = ()
    """Flags that clash with `autonomy`, which is left out when the user passes one."""
    autonomy_env: Mapping[str, str] = NOTHING
    prompt: Words = ("{text}",)
    prompt_on_stdin: Words = ()
    resume: Words = ()
    resume_headless: Words = ()
    conversation_files: str = ""
    """A pattern in the `sessions` folder. The newest match's name is the `{text}` in `resume`."""
    model: Words = ("--model={text}",)
    events: Words = ()
    """Makes a headless run print its progress as JSON lines."""

    config_folder: str = ""
    """Relative to the home folder, on the host and inside."""
    config_variables: Words = ()
    """Host variables that move it; the first is hive's own."""
    projected: Words = ()
    """The allowlist: names or patterns in the config folder that enter a sandbox."""
    private: Words = ()
    """Logins and transcripts, which no link or setting can bring in. Paths from here on are relative to the
    config folder, or start with `~/`."""
    wide: Words = ()
    """Projected folders of installed packages, searched for links only near the top."""
    settings_files: Words = ()
    """JSON and TOML files that are parsed and adapted on the way in."""
    lift: Callable[[Mapping[str, Document]], Mapping[str, str]] | None = None
    """Takes keys and API addresses out of the parsed settings, to be treated as variables."""
    narrow: Callable[[dict[str, Document], str], None] | None = None
    """Cuts the private settings files down to what may go in, given the project's path on the host."""
    configure: Callable[[dict[str, Document], Setup], None] | None = None
    """Edits the parsed settings so that the CLI starts in a sandbox with no dialog."""
    flags: Callable[[Mapping[str, Document]], Words] | None = None
    """More `autonomy` words that the parsed settings call for."""
    files: Mapping[str, str] = NOTHING
    """Files to create, by absolute path inside. `{note}` is hive's note, `{note_json}` the same, quoted."""
    sessions: Words = ()
    """Folders that hold conversations, relative to the home folder."""
    env: Mapping[str, str] = NOTHING
    headless_env: Mapping[str, str] = NOTHING
    """For runs with no terminal."""
    image_steps: str = ""
    """Containerfile lines that follow the install, to do once what the CLI would do at every start."""

    keys: tuple[ApiKey, ...] = ()
    key_file: str = ""
    """A `KEY=VALUE` file that the CLI loads. Only the variables named in this row are taken from it."""
    tokens: Words = ()
    """Variables that hold a subscription's token, which goes in untouched."""
    passed_variables: Words = ()
    """Host variables, not secret, that choose the agent's endpoint or model."""
    keyless_variables: Words = ()
    """Any of these means that the agent needs no login that hive knows of."""
    login: Login | None = None
    api_hosts: Words = ()
    """What `allowlist` mode lets the agent reach."""

    @property
    def secret_variables(self) -> Words:
        return (*(key.variable for key in self.keys), *self.tokens)

    @property
    def main_variable(self) -> str:
        """The variable that signs the agent in to its vendor's service."""
        return next((key.variable for key in self.keys if key.endpoint), (self.tokens or self.secret_variables)[0])

    @property
    def plain_variables(self) -> Words:
        endpoints = (key.endpoint_variable for key in self.keys if key.endpoint_variable)
        return tuple(dict.fromkeys((*endpoints, *self.passed_variables, *self.keyless_variables)))


def filling_node_cache(command: str) -> str:
    """Image steps that keep the code that Node compiles for `command`. Node files it under the user's id."""
    return f"""ENV NODE_COMPILE_CACHE=/opt/node-cache
RUN install -d -o agent /opt/node-cache && runuser -u agent -- env HOME=/tmp/warm {command} && rm -rf /tmp/*
"""


def section(document: Document, *path: str) -> Document:
    """The table at `path`, created where it is missing or is something else."""
    for key in path:
        if not isinstance(document.get(key), dict):
            document[key] = {}
        document = document[key]
    return document


def value_at(document: Any, *path: str) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def text_at(document: Document, *path: str) -> str:
    """The string at `path`, or "" for anything else."""
    value = value_at(document, *path)
    return value if isinstance(value, str) else ""


def seconds(milliseconds: object) -> float | None:
    return milliseconds / 1000 if isinstance(milliseconds, int | float) else None
