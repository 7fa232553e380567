from ipaddress import ip_network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_sandbox.egress.addresses import as_network, is_fenced
from hive_sandbox.egress.rules import Rules
from hive_sandbox.egress.urls import parse_url, proxy_for
from hive_sandbox.errors import HiveError
from hive_sandbox.settings.node import Node
from hive_sandbox.settings.targets import Target, parse_target, read_target


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("Example.COM.", "example.com"),
        (" db:05432 ", "db:5432"),
        ("my_db-1", "my_db-1"),
        ("*.Example.com:443", "*.example.com:443"),
        ("10.0.0.5/32", "10.0.0.5"),
        ("10.0.0.0/8:22", "10.0.0.0/8:22"),
        ("FD00:0::1", "fd00::1"),
        ("[fd00::1]", "fd00::1"),
        ("[fd00::/8]:443", "[fd00::/8]:443"),
        ("::ffff:10.0.0.1", "10.0.0.1"),
        ("::ffff:10.0.0.0/104", "10.0.0.0/8"),
        ("cafe.de", "cafe.de"),
    ],
)
def test_canonical_form(text, canonical):
    assert read_target(Node(text, "--allow")) == canonical


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("", "Write a host"),
        ("*", "--egress internet"),
        ("a.*.com", "Write a host"),
        ("*example.com", "Write a host"),
        ("*.10.0.0.1", "Write a host"),
        ("https://example.com/simple", "no scheme"),
        ("example.com/path", "Write a host"),
        ("example.com:0", "1 to 65535"),
        ("example.com:65536", "1 to 65535"),
        ("example.com:", "Write a host"),
        ("a.com,b.com", "Write a host"),
        ("a.com\nb.com", "Write a host"),
        ("--all", "Write a host"),
        ("10.0.0.5/8", "10.0.0.0/8 for the range"),
        ("2130706433", "Write a host"),
        ("0x7f.1", "Write a host"),
        ("0x7f000001", "Write a host"),
        ("010.0.0.1", "Write a host"),
        ("fe80::1%eth0", "Write a host"),
        ("bücher.example", "xn--"),
        ("a" * 64 + ".com", "Write a host"),
        pytest.param("a." * 500_000, "Write a host", id="huge"),
    ],
)
def test_a_bad_target_is_refused_with_the_cure(text, cure):
    with pytest.raises(HiveError) as refused:
        read_target(Node(text, "--allow"))
    assert refused.value.message.startswith("--allow: ") and cure in refused.value.hint


PIECES = [*"[]:./*-_%@ \n0aAfx", "::", "::ffff:", "10.0.0.0", "127", "/8", "/128", ":443", "example.com", "0x", "٣"]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join) | st.text(max_size=20))
def test_fuzzed_target_is_refused_or_is_stable_and_usable(text):
    try:
        canonical = read_target(Node(text, "--allow"))
    except HiveError:
        return
    target = parse_target(canonical)
    assert str(target) == canonical and canonical.isascii() and len(canonical.split()) == 1
    rules = Rules({canonical: "allow"})
    assert not target.is_single or rules.allows(Target(target.host, target.port or 1))


labels = st.lists(st.sampled_from(["a", "b", "ab", "a-b"]), min_size=1, max_size=3)
ports = st.sampled_from([0, 22, 443])
verdicts = st.sampled_from(["allow", "deny"])


def decide(matching):
    return "allow" in matching and "deny" not in matching


@given(st.lists(st.tuples(st.booleans(), labels, ports, verdicts), max_size=8), labels, ports.filter(bool))
def test_names_match_label_by_label_and_deny_wins(rules, host, port):
    table, matching = {}, {}
    for wild, name, only_port, verdict in rules:
        text = str(Target("*." * wild + ".".join(name), only_port))
        table[text] = verdict
        if only_port in (0, port) and (len(host) > len(name) and host[-len(name) :] == name if wild else host == name):
            matching[text] = verdict
    assert Rules(table).allows(Target(".".join(host), port)) == decide(matching.values())


@given(st.ip_addresses(v=4), st.lists(st.tuples(st.integers(0, 32), st.integers(0, 32), ports, verdicts), max_size=6))
def test_ranges_match_bit_by_bit_and_deny_wins(address, rules):
    table, matching = {}, {}
    for length, flipped, only_port, verdict in rules:
        network = ip_network((int(address) ^ (1 << 31 >> flipped), length), strict=False)
        text = str(parse_target(str(Target(str(network), only_port))))
        table[text] = verdict
        if flipped >= length and only_port in (0, 443):
            matching[text] = verdict
    assert Rules(table).allows(Target(str(address), 443)) == decide(matching.values())


@pytest.mark.parametrize(
    ("address", "fenced"),
    [
        *((address, True) for address in (
            "10.1.2.3", "172.31.255.255", "192.168.0.1", "100.64.0.1", "169.254.169.254", "127.0.0.53", "0.0.0.0",
            "168.63.129.16", "224.0.0.1", "255.255.255.255", "::1", "::", "fe80::1%eth0", "fd12::1",
            "::ffff:10.0.0.1", "64:ff9b::a9fe:a9fe", "203.0.113.9",
        )),
        *((address, False) for address in ("172.32.0.1", "100.128.0.1", "198.51.100.1", "2001:db8::1", "198.18.0.9")),
    ],
)  # fmt: skip
def test_fenced_addresses(address, fenced):
    assert is_fenced(as_network(address), [ip_network("203.0.113.0/24")]) == fenced


@pytest.mark.parametrize(
    ("rule", "address", "opened"),
    [
        ("0.0.0.0/0", "10.0.0.1", True),
        ("0.0.0.0/0", "169.254.169.254", False),
        ("0.0.0.0/0", "127.0.0.1", False),
        ("100.64.0.0/10", "100.100.100.200", False),
        ("169.254.169.254", "169.254.169.254", True),
        ("10.0.0.1:22", "10.0.0.1", False),
    ],
)
def test_a_wide_range_leaves_loopback_and_metadata_shut(rule, address, opened):
    assert Rules({rule: "allow"}).opens(address, 80) == opened


@pytest.mark.parametrize(
    ("exempt", "host", "proxied"),
    [
        ("", "site.test", True),
        ("*", "site.test", False),
        ("<local>, .test", "site.test", False),
        ("site.test", "www.site.test", False),
        ("site.test", "website.test", True),
        ("site.test:8443", "site.test", True),
        ("10.0.0.0/8", "10.2.3.4", False),
        ("", "localhost", False),
    ],
)
def test_no_proxy(exempt, host, proxied):
    chosen = proxy_for({"HTTPS_PROXY": "me:p%40ss@proxy.test:3128", "NO_PROXY": exempt}, "https", Target(host, 443))
    assert chosen == (parse_url("http://me:p%40ss@proxy.test:3128") if proxied else None)
    assert not chosen or (chosen.target, chosen.login) == (("proxy.test", 3128), b"me:p@ss")
