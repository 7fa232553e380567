"""The URLs of proxies, API endpoints and package indexes."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from hive_sandbox.settings.targets import Target, parse_target

PORTS = {"http": 80, "https": 443, **dict.fromkeys(("socks", "socks4", "socks4a", "socks5", "socks5h"), 1080)}


class Url(NamedTuple):
    scheme: str
    target: Target
    path: str = ""
    """With its query."""
    login: bytes = b""

    @property
    def authority(self) -> str:
        return str(self.target).removesuffix(f":{PORTS[self.scheme]}")

    @property
    def basic_credentials(self) -> bytes:
        from binascii import b2a_base64

        return b"Basic " + b2a_base64(self.login, newline=False)


def parse_url(text: str) -> Url:
    """Raises ValueError. A missing scheme is http, as proxy variables have it."""
    parts = urlsplit(text.strip() if "://" in text else f"http://{text.strip()}")
    login, _, authority = parts.netloc.rpartition("@")
    target = parse_target(authority)
    if parts.scheme not in PORTS or not target.is_single:
        raise ValueError("not a web address")
    return Url(
        parts.scheme,
        Target(target.host, target.port or PORTS[parts.scheme]),
        parts.path + (f"?{parts.query}" if parts.query else ""),
        unquote_to_bytes(login if ":" in login or not login else f"{login}:"),
    )


def is_loopback(target: Target) -> bool:
    if target.is_address:
        return target.host.startswith("127.") or target.host in ("::1", "0.0.0.0")
    return target.host.rpartition(".")[2] == "localhost"


def proxy_variable(env: Mapping[str, str], scheme: str) -> str | None:
    names = (f"{scheme}_proxy", f"{scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    return next((name for name in names if env.get(name)), None)


def proxy_for(env: Mapping[str, str], scheme: str, target: Target) -> Url | None:
    """The proxy that these variables choose for a destination."""
    from hive_sandbox.egress.rules import TargetSet

    name = proxy_variable(env, scheme)
    entries = (env.get("no_proxy") or env.get("NO_PROXY", "")).replace(",", " ").split()
    if not name or "*" in entries or is_loopback(target):
        return None
    direct = []
    for entry in entries:
        with suppress(ValueError):
            exempt = parse_target(entry.lstrip("*."))
            direct += [str(exempt)] if exempt.is_address else [str(exempt), f"*.{exempt}"]
    return None if TargetSet(direct).covers(target) else parse_url(env[name])
