"""The gatekeeper beside other proxies. The same client runs in a space, and on the host."""

import re
from pathlib import Path
from typing import Callable, Iterator, Mapping, Sequence

from probes.lab import TOOLS, Result, Space
from probes.lab.network import namespace

from . import peers
from .frame import Bench, Contest, Ratio, Sampler, row
from .starting import create

SERVER = "files.example.org"
UPSTREAM = "api.example.org"
KEY = "dummy-key-for-benchmarks"


def _contenders(bench: Bench, options: Sequence[str], port: int, others: Mapping[str, str],
                client: Callable[[str], list[str]],
                read: Callable[[Result], float]) -> dict[str, Sampler]:
    """`client` makes the command for a proxy's address."""
    def inside(space: Space) -> Sampler:
        gatekeeper = space.exec("getent", "hosts", "gatekeeper").ok().stdout.split()[0]
        return lambda: read(space.exec(*client(f"{gatekeeper}:{port}")).ok())

    def outside(address: str) -> Sampler:
        return lambda: read(bench.basic.host(*client(address)).ok())

    return {**{grade: inside(create(bench, grade, *options)) for grade in bench.grades},
            **{name: outside(address) for name, address in others.items()}}


def _tunnels(bench: Bench, others: Mapping[str, str], path: str, clients: int, each: int,
             column: int) -> dict[str, Sampler]:
    return _contenders(
        bench, ("--allow", f"{SERVER}:80"), 3128, others,
        lambda proxy: [str(TOOLS / "tunnel-client"), proxy, f"{SERVER}:80", path, str(clients),
                       str(each)],
        lambda result: float(result.stdout.split()[column]))


@row("download")
def download(bench: Bench) -> Iterator[Contest]:
    """2 GiB through one tunnel after another"""
    bench.lab.web.add_file("large", bytes(bench.size(256, 8) << 20))
    squid = peers.squid(bench.lab, bench.basic, SERVER)
    yield Contest("MiB/s", _tunnels(bench, {"squid": squid}, "/large", 1, bench.size(8, 1), 1),
                  [Ratio("basic", "squid", at_least=1.7), Ratio("strong", "squid")])


@row("tunnels")
def tunnels(bench: Bench) -> Iterator[Contest]:
    """New tunnels with one small request each, from 8 clients"""
    # Else the closed connections of all rounds would use up the ports of the lab's own namespace.
    with namespace("host"):
        Path("/proc/sys/net/ipv4/tcp_max_tw_buckets").write_text("1000")
    tinyproxy = peers.tinyproxy(bench.lab, bench.basic)
    yield Contest("tunnels/s",
                  _tunnels(bench, {"tinyproxy": tinyproxy}, "/", 8, bench.size(100, 5), 0),
                  [Ratio("basic", "tinyproxy", at_least=1), Ratio("strong", "tinyproxy")])


def _requests_a_second(result: Result) -> float:
    rate = re.search(r"Requests/sec: +([\d.]+)", result.stdout)
    assert rate and not re.search("Non-2xx|Socket errors", result.stdout), result
    return float(rate[1])


def _window(bench: Bench, connections: int) -> Contest:
    for caller in bench.grades.values():
        caller.env["MODEL_KEY"] = KEY
    grant = f"id=model,upstream=https://{UPSTREAM}/v1,header=x-api-key,env=MODEL_KEY"
    nginx = peers.nginx_window(bench.lab, bench.basic, UPSTREAM, KEY)
    contenders = _contenders(
        bench, ("--grant", grant), 8080, {"nginx": nginx},
        lambda proxy: ["wrk", "-t1", f"-c{connections}", "-d1", f"http://{proxy}/model/model/x"],
        _requests_a_second)
    return Contest("requests/s", contenders,
                   [Ratio("basic", "nginx", at_least=1.2), Ratio("strong", "nginx")], rounds=12)


@row("window-1")
def window_alone(bench: Bench) -> Iterator[Contest]:
    """Requests through the window to a TLS upstream, on 1 connection"""
    yield _window(bench, 1)


@row("window-32")
def window_busy(bench: Bench) -> Iterator[Contest]:
    """The same on 32 connections"""
    yield _window(bench, 32)
