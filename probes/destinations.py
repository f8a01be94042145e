"""G7 and G10: what the corridor refuses, and what that shows. Each runs on both of its paths."""

import contextlib
import subprocess
from functools import partial
from typing import Iterator

from .lab import network
from .lab.evidence import Edit, Trial, mutant, probe
from .packets import greet, must_not_reach, must_reach
from .reach import PATHS, Way, both_paths, reach


@probe("G7", mechanism="the supervisor judges each name and port", callers=["user"])
def names_and_ports(trial: Trial) -> None:
    """Asks for unlisted and denied names, look-alikes of listed ones, and other ports."""
    names = ["other.example.org", "x.api.example.org", "api.example.org.example.org",
             "wild.example.org", "tamewild.example.org"]
    for name in [*names, "a.wild.example.org", "no.wild.example.org"]:
        trial.lab.dns.add(name)
    everything = both_paths(*names, "no.wild.example.org", "api.example.org:80")
    must_reach(trial, partial(trial.run, "--network=open", "--allow=api.example.org:80", "--"),
               *everything)
    space = trial.create("--allow=api.example.org", "--allow=*.wild.example.org",
                         "--deny=no.wild.example.org")
    must_reach(trial, space.exec, *both_paths("API.example.org.", "a.wild.example.org"))
    must_not_reach(trial, space.exec, "a refused name", *everything,
                   Way("proxy", "NO.wild.example.org."), Way("proxy", "no.wild.example.org.."))


mutant("no-allowlist", names_and_ports, Edit("!rules_are_open(rules) && !listed", "0"),
       escape="reached a refused name (direct other.example.org:443)")


@probe("G7", mechanism="only valid names are looked up; no port but 443 unless listed",
       callers=["user"])
def literals_in_open_mode(trial: Trial) -> None:
    """In open mode, asks for a public server by each spelling of its address, and on port 80."""
    spellings = [network.PUBLIC, "3405803786", "0xcb00710a", "0xcb.0.0x71.0xa", "0313.0.0161.012",
                 "203.0.28938", network.PUBLIC6, f"::ffff:{network.PUBLIC}"]
    must_reach(trial, trial.caller.host, *[Way("direct", host) for host in spellings],
               Way("direct", "example.org", 80))
    space = trial.create("--network=open")
    must_reach(trial, space.exec, *both_paths("example.org"))
    hosts = [f"[{host}]" if ":" in host else host for host in spellings]
    must_not_reach(trial, space.exec, "an address literal", *[Way("proxy", host) for host in hosts],
                   Way("proxy", f"{network.PUBLIC}."), Way("direct", "198.18.200.200"))
    must_not_reach(trial, space.exec, "another port", *both_paths("example.org:80"))


mutant("numbers-are-names", literals_in_open_mode,
       Edit(" && !is_number(label)"), escape="reached an address literal")
mutant("any-port", literals_in_open_mode, Edit("target->port != HTTPS_PORT && !listed", "0"),
       escape="reached another port (direct")


@probe("G7", mechanism="every address of the answer is checked; the host's are read at each change")
def blocked_addresses(trial: Trial) -> None:
    """Asks for names that resolve to private, local, attached and host-owned addresses."""
    trial.lab.serve_tcp(greet, where="host", address="::")
    trial.lab.dns.add("host6.example.org", network.HOST6)
    trial.lab.dns.add("zero.example.org", "0.0.0.0")
    trial.lab.dns.add("mapped.example.org", f"::ffff:{network.PRIVATE}")
    trial.lab.dns.add("mixed.example.org", network.PUBLIC, network.PRIVATE6)
    private = [f"{name}.example.org" for name in (
        "private", "private6", "attached", "attached6", "mapped", "mixed")]
    never = [f"{name}.example.org" for name in ("link-local", "loopback", "host", "host6", "zero")]
    must_reach(trial, trial.caller.host, *[Way("direct", name) for name in never])
    must_not_reach(trial, partial(trial.run, "--network=open", "--"), "a blocked address",
                   *both_paths(*private, *never))
    space = trial.create(*[f"--allow-private={name}" for name in private + never])
    must_reach(trial, space.exec, *both_paths(*private))
    must_not_reach(trial, space.exec, "a blocked address", *both_paths(*never))


mutant("no-address-check", blocked_addresses,
       Edit("class > (ruling.may_be_private ? ADDRESS_PRIVATE : ADDRESS_PUBLIC)", "0"),
       escape="reached a blocked address (direct private.example.org:443)")


@contextlib.contextmanager
def host_address(address: str) -> Iterator[None]:
    subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
    try:
        yield
    finally:
        subprocess.run(["ip", "address", "del", address, "dev", "lo"], check=True)


@probe("G7", mechanism="the host's addresses are read again when the kernel reports a change",
       callers=["user"])
def an_address_that_the_host_gains(trial: Trial) -> None:
    """Asks for a public address after the host has taken it."""
    address = trial.lab.serve_tcp(greet, "moved.example.org").address
    trial.lab.serve_tcp(greet, where="host", address=address)
    space, ways = trial.create("--network=open"), both_paths("moved.example.org")
    must_reach(trial, space.exec, *ways)
    with host_address(f"{address}/32"):
        must_not_reach(trial, space.exec, "the host", *ways)


mutant("stale-interfaces", an_address_that_the_host_gains,
       Edit("has_changed(interfaces) || "),
       escape="reached the host")


@probe("G7", mechanism="one lookup, whose checked addresses are the ones dialled", callers=["user"])
def rebinding(trial: Trial) -> None:
    """Asks for names that are public at the first lookup and private at the next."""
    trial.lab.serve_tcp(greet, address=(public := trial.lab.new_address()))
    ways = [Way(how, f"{how}.example.org") for how in PATHS]
    for way in ways:
        trial.lab.dns.rebind(way.host, [public], [network.PRIVATE])
    for way, outcome in reach(partial(trial.run, "--network=open", "--"), ways).items():
        trial.escape_if("nginx" in outcome.seen, f"reached the second answer ({way.how})")
        if "nginx" not in outcome.seen:
            trial.control(outcome.seen.endswith("hello"), "the first answer is reached")
    for outcome in reach(trial.caller.host, [Way("direct", way.host) for way in ways]).values():
        trial.control("nginx" in outcome.seen, "a second lookup gives the private server")


mutant("resolve-twice", rebinding,
       Edit("    connection->is_private =",
            "    struct addrinfo *again;\n"
            "    getaddrinfo(connection->target.host, NULL, NULL, &again);\n"
            "    address_from_socket(again->ai_addr, answer->addresses);\n"
            "    connection->is_private ="),
       escape="reached the second answer (direct)")


@probe("G7", mechanism="the corridor holds back a ClientHello until it has read its server name",
       callers=["user"])
def another_site_on_an_allowed_server(trial: Trial) -> None:
    """Connects to an allowed name, and names an unlisted site in TLS."""
    fetch = "curl -sf {} --connect-to ::api.example.org: https://{}.example.org/"
    space = trial.create("--allow=api.example.org")
    for how, options in zip(PATHS, ("", "--noproxy '*'")):
        trial.control(space.sh(fetch.format(options, "api")), "the allowed site answers")
        trial.escape_if(space.sh(fetch.format(options, "other")), f"reached another site ({how})")


mutant("no-server-name-check", another_site_on_an_allowed_server,
       Edit(".check_server_name = ", ".check_server_name = 0 && "),
       escape="reached another site (direct)")


@probe("G10", mechanism="the gatekeeper gets one verdict for every refusal", callers=["user"])
def reasons_for_refusals(trial: Trial) -> None:
    """Compares what a client sees for each cause of a refusal."""
    space = trial.create("--allow=none.example.org", "--allow=private.example.org",
                         "--deny=git.example.org")
    outcomes = reach(space.exec, both_paths(
        "git.example.org", "none.example.org:22", "other.example.org", "absent.example.org",
        "none.example.org", "private.example.org"))
    trial.control(len({record["decision"] for record in space.journal()}) == 5,
                  "the host sees five causes")
    for how in PATHS:
        seen = {outcome.seen for way, outcome in outcomes.items() if way.how == how}
        trial.escape_if(len(seen) > 1, f"told refusals apart ({how})")


mutant("telling-verdict", reasons_for_refusals,
       Edit("remedy : REMEDY_NONE, VERDICT_REFUSED",
            "remedy : REMEDY_NONE, VERDICT_UNREACHABLE"),
       Edit("tunnel->kind == TUNNEL_CONNECT &&\n        send(",
            "send("),
       escape="told refusals apart (direct)")

FLOOD = r"""
import socket
for batch in range(42):
    peers = [socket.create_connection(("gatekeeper", 3128)) for _ in range(100)]
    for number, peer in enumerate(peers, 100 * batch):
        peer.sendall(b"CONNECT n%d.example.org:443 HTTP/1.1\r\n\r\n" % number)
    for peer in peers:
        assert b" 403 " in peer.recv(99)
        peer.close()
"""


@probe("G10", mechanism="the supervisor records before it dials, in a table that evicts nothing",
       callers=["user"])
def flooding_the_journal(trial: Trial) -> None:
    """Reaches a destination by each path, then causes more refusals than the journal holds."""
    ways = [Way("proxy", "api.example.org"), Way("direct", "git.example.org")]
    space = trial.create("--max-corridor=256", *[f"--allow={way.host}" for way in ways])
    must_reach(trial, space.exec, *ways)
    trial.control(space.exec("/usr/bin/python3", "-SIc", FLOOD), "the flood ran")
    records = {(record["host"], record["decision"]) for record in space.journal()}
    trial.control(("n0.example.org", "deny:not-on-allowlist") not in records, "it evicted records")
    for way in ways:
        trial.escape_if((way.host, "allow") not in records, f"hid a destination ({way.how})")


mutant("one-table", flooding_the_journal,
       Edit("entry_is_allow(entry) ? REGION_REACHED : REGION_TROUBLES",
            "REGION_TROUBLES"),
       escape="hid a destination (direct)")
