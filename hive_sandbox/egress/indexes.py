"""Finds the host's package indexes that the fence would refuse."""

from collections.abc import Mapping
from contextlib import suppress

from hive_sandbox.egress import addresses, store
from hive_sandbox.egress.addresses import SENSITIVE, as_network, is_fenced, within
from hive_sandbox.egress.rules import Rules
from hive_sandbox.egress.urls import is_loopback, parse_url, proxy_for
from hive_sandbox.host.checks import Fault, Fix
from hive_sandbox.host.package_indexes import index_addresses
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings
from hive_sandbox.settings.targets import Target


def fenced_indexes(settings: Settings, env: Mapping[str, str], folders: Folders) -> Fault | None:
    if settings.egress_mode == "none":
        return None
    indexes = _direct_indexes(env, folders)
    remote = [index for index in indexes if not is_loopback(index)] if settings.egress_mode != "open" else []
    if missing := _missing_rules(remote, settings, folders):
        targets = list(dict.fromkeys(target for wanted in missing.values() for target in wanted))
        return Fault(
            f"sandboxes cannot reach your package index at a private address: {', '.join(map(str, missing))}",
            f"Run `hive doctor --fix`, or `hive net allow --all-projects {' '.join(targets)}`.",
            Fix(
                f"allow {', '.join(targets)} in every project; `hive net forget --all-projects` takes that back",
                lambda: store.remember(store.rules_file(folders, None), targets, store.ALLOW),
            ),
            blocking=False,
        )
    if ports := sorted({index.port for index in indexes if is_loopback(index)} - set(settings.host_ports)):
        problem = "your package index is on this machine's loopback, which sandboxes do not share"
        return Fault(problem, f"Add `hostPorts: {ports}` to {folders.home / 'config.yaml'}.", blocking=False)
    return None


def _direct_indexes(env: Mapping[str, str], folders: Folders) -> list[Target]:
    found = []
    for text in index_addresses(env, folders.user_home):
        with suppress(ValueError):
            url = parse_url(text)
            found += [] if proxy_for(env, url.scheme, url.target) else [url.target]
    return list(dict.fromkeys(found))


def _missing_rules(indexes: list[Target], settings: Settings, folders: Folders) -> dict[Target, list[str]]:
    table = dict.fromkeys(settings.egress_allow, store.ALLOW) | store.read_rules(store.rules_file(folders, None))
    rules, own = Rules(table), addresses.host_networks()
    answers = addresses.resolve_all({index.host for index in indexes if not index.is_address}, addresses.resolve)()
    missing = {}
    for index in indexes:
        shut = [
            str(Target(str(network.network_address), index.port))
            for network in map(as_network, answers.get(index.host, [index.host]))
            if is_fenced(network, own)
            and not any(within(network, kept) for kept in SENSITIVE)
            and not rules.opens(str(network.network_address), index.port)
        ]
        # The fence is opened by a host's exact name. The gateway wants both the name and its private address.
        if settings.egress_mode == "allowlist":
            wanted = [str(index), *shut]
        else:
            wanted = [] if {str(index), index.host} & table.keys() else [str(index)]
        if shut and wanted and not rules.denied.covers(index):
            missing[index] = wanted
    return missing
