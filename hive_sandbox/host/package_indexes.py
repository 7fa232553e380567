"""Where the host's pip, npm and apt get their packages."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy")


def index_variables(env: Mapping[str, str], user_home: Path) -> dict[str, str]:
    """pip's and npm's index settings as variables, with no credentials and no local paths."""
    found = {}
    pip = _pip_settings(env, user_home)
    for key, uv_name in (("index-url", "UV_DEFAULT_INDEX"), ("extra-index-url", "UV_INDEX")):
        if urls := " ".join(web_addresses(pip.get(key, ""))):
            found["PIP_" + key.upper().replace("-", "_")] = found[uv_name] = urls
    if hosts := " ".join(pip.get("trusted-host", "").split()):
        found["PIP_TRUSTED_HOST"] = hosts
    if registry := npm_registries(env, user_home).get("registry"):
        found["NPM_CONFIG_REGISTRY"] = registry
    return found


def npm_registries(env: Mapping[str, str], user_home: Path) -> dict[str, str]:
    """`registry` and each `@scope:registry`."""
    user_file = env.get("NPM_CONFIG_USERCONFIG") or env.get("npm_config_userconfig") or user_home / ".npmrc"
    settings = {}
    for path in ("/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", user_file):
        for key, _, value in (line.partition("=") for line in _text(path).splitlines()):
            if key.strip().rpartition(":")[2] == "registry" and key.lstrip()[0] in "r@":
                settings[key.strip()] = value
    if named := env.get("npm_config_registry") or env.get("NPM_CONFIG_REGISTRY"):
        settings["registry"] = named
    return {key: url for key, value in settings.items() for url in web_addresses(value)}


def index_addresses(env: Mapping[str, str], user_home: Path) -> list[str]:
    """Every index URL that the host's pip, npm and apt are set to use."""
    apt = Path("/etc/apt")
    files = (apt / "sources.list", *apt.glob("sources.list.d/*.list"), *apt.glob("sources.list.d/*.sources"))
    lines = [line for path in files for line in _text(path).splitlines() if line.startswith(("deb", "URIs:"))]
    lines += [*index_variables(env, user_home).values(), *npm_registries(env, user_home).values()]
    return list(dict.fromkeys(web_addresses("\n".join(lines))))


def web_addresses(text: str) -> Iterator[str]:
    for word in text.split():
        if (url := word.strip("\"'")).startswith(("http://", "https://")) and "${" not in without_credentials(url):
            yield without_credentials(url).partition("?")[0]


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text) if "@" in text else text


def _pip_settings(env: Mapping[str, str], user_home: Path) -> dict[str, str]:
    paths = (
        "/etc/xdg/pip/pip.conf",
        "/etc/pip.conf",
        f"{user_home}/.pip/pip.conf",
        f"{user_home}/Library/Application Support/pip/pip.conf",
        f"{env.get('XDG_CONFIG_HOME') or user_home / '.config'}/pip/pip.conf",
        env.get("PIP_CONFIG_FILE", ""),
    )
    settings: dict[str, str] = {}
    for text in (text for text in map(_text, paths) if "index" in text):
        import configparser

        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(text)
        except configparser.Error:
            continue  # pip itself refuses this file, so it sets nothing on the host either.
        for name in filter(parser.has_section, ("global", "install")):
            settings |= {key.replace("_", "-"): value for key, value in parser.items(name)}
    return settings | {name[4:].lower().replace("_", "-"): value for name, value in env.items() if name[:4] == "PIP_"}


def _text(path: str | Path) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
