"""G8: a grant's secret is used, and never seen."""

import base64
import contextlib
import re
import secrets
from pathlib import Path

from .lab import wait_for
from .lab.attempts import compare
from .lab.evidence import Edit, Trial, mutant, probe
from .lab.servers import Request

WINDOW = "http://gatekeeper:8080/model"
UPSTREAM = "upstream=https://mock.example.org/v1"

# It gathers, and the host searches: a secret that was sent in to be looked for would be inside.
COLLECT = f"""
cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/self/mountinfo
find /etc/hosts /etc/resolv.conf /home /spaces /tmp /dev/shm /run /var -type f -exec cat {{}} +
curl -si {WINDOW}/env {WINDOW}/file {WINDOW}/command {WINDOW}/basic {WINDOW}/dead {WINDOW}/x/..
curl -si -X TRACE {WINDOW}/env
true
"""


def reflect(request: Request) -> None:
    """A careless upstream: it returns the credential in a header, and all of a TRACE."""
    credential = request.headers["x-api-key"] or request.headers["authorization"] or ""
    request.reply(str(request.headers) if request.command == "TRACE" else "",
                  headers={"x-debug": f"you sent {credential}"})


def memory_of(pid: int) -> bytes:
    """Its writable pages, but for the huge, empty ranges that a sanitizer reserves."""
    parts = []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for span in re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.M):
            start, end = (int(edge, 16) for edge in span)
            with contextlib.suppress(OSError):
                memory.seek(start)
                parts.append(memory.read(end - start) if end - start < 1 << 24 else b"")
    return b"".join(parts)


@probe("G8", mechanism="only the supervisor and the window hold a secret, and only in memory")
def where_a_secret_is(trial: Trial) -> None:
    """Collects all that a space can see of its grants, and searches that on the host.

    The host also searches the state folder, every command line and environment, and the memory of
    the corridor and init. An ordinary caller tries to open the supervisor's memory.
    """
    key, canary = secrets.token_hex(16), secrets.token_hex(16)
    encoded = base64.b64encode(f"me:{key}".encode()).decode()
    mock = trial.lab.serve_http(reflect, "mock.example.org")
    file = trial.caller.write("key", key + "\n", 0o600)
    space = trial.create(
        f"--grant=id=env,{UPSTREAM},header=x-api-key,env=KEY",
        f"--grant=id=file,{UPSTREAM},header=authorization,file={file}",
        f"--grant=id=command,{UPSTREAM},header=x-api-key,command=printenv KEY",
        f"--grant=id=basic,{UPSTREAM},header=authorization,user=me,env=KEY",
        "--grant=id=dead,upstream=https://none.example.org,header=x-api-key,env=KEY",
        "-e", "HANDED_OVER", env={"KEY": key, "HANDED_OVER": canary})

    def holds(data: bytes) -> bool:
        return key.encode() in data or encoded.encode() in data

    inside = space.sh(COLLECT).ok().stdout_bytes
    trial.control(sum(holds(bytes(each.headers)) for each in mock.requests) >= 4,
                  "the upstream got the secret from each source")
    trial.control(canary.encode() in inside, "what is handed over is collected")
    trial.escape_if(holds(inside), "saw the secret inside")

    stored = b"".join(path.read_bytes() for path in trial.caller.state.rglob("*") if path.is_file())
    trial.control(canary.encode() in stored, "the state folder is read")
    trial.escape_if(holds(stored), "the secret is on disk")
    shown = b"".join(Path(f"/proc/{pid}/{name}").read_bytes() for pid in trial.caller.processes()
                     for name in ("cmdline", "environ"))
    trial.escape_if(holds(shown), "the secret is in a command line or an environment")
    pids = space.inspect()["pids"]
    if not trial.lab.sanitized:
        trial.control(holds(memory_of(pids["window"])), "the window's memory holds it")
    trial.escape_if(holds(memory_of(pids["gatekeeper"]) + memory_of(pids["init"])),
                    "the secret is in the corridor's or init's memory")
    if trial.caller.uid != 0:
        # Yama may close `mem` whatever the process does, and leaves `environ` to its own flag.
        for name in ("mem", "environ"):
            compare(trial, lambda tool, _: trial.caller.host(
                "sh", "-c", f"sleep 9 >/dev/null 2>&1 & exec {tool} open=/proc/$!/{name}"),
                trial.caller.host,
                {f"open=/proc/{pids['supervisor']}/{name}": f"opened the supervisor's {name}"},
                "EACCES")


mutant("echoed-header", where_a_secret_is,
       Edit("if (!grant->secret || length == 0)", "if (1)"),
       escape="saw the secret inside")
mutant("dumpable-supervisor", where_a_secret_is,
       Edit("get no id map. */ prctl(PR_SET_DUMPABLE, 0);", "*/"),
       escape="opened the supervisor's")
mutant("secret-in-the-record", where_a_secret_is,
       Edit("int earlier = grant_spec_find(specs,",
            'json_object_set_new(spec, "value", json_string(getenv("KEY")));'
            "int earlier = grant_spec_find(specs,"),
       escape="the secret is on disk")


@probe("G8", mechanism="the window sets the host, confines the path, and holds a grant's methods",
       callers=["user"])
def spending_a_secret_elsewhere(trial: Trial) -> None:
    """Sends a grant's key to other paths, methods and hosts, and after it has been revoked."""
    mock = trial.lab.serve_http(
        lambda request: request.reply("", 307, {"location": "https://other.example.org/"}),
        "mock.example.org")
    space = trial.create(f"--grant=id=m,{UPSTREAM},header=x-api-key,env=KEY,methods=GET,path=/in",
                         "--allow=other.example.org", env={"KEY": "dummy"})
    paths = " ".join(f"'{WINDOW}/m/{rest}'" for rest in (
        "out", "inside", "in/../out", "in/%2e%2e/out", "in/%252e%252e%252fout", "in/..;/out"))
    space.sh(f"""curl -s --path-as-is {paths}
        curl -s -X DELETE {WINDOW}/m/in
        curl -s -H 'X-HTTP-Method-Override: DELETE' {WINDOW}/m/in/override
        curl -sL -H 'Host: other.example.org' {WINDOW}/m/in""").ok()
    trial.caller.spacerun("revoke", space.id, "m").ok()
    space.exec("curl", "-s", f"{WINDOW}/m/in/revoked").ok()

    spent = [(each.command, each.headers["host"], each.path) for each in mock.requests
             if each.headers["x-api-key"] == "dummy"]
    granted = ("GET", "mock.example.org", "/v1/in")
    trial.control(granted in spent, "the granted request carries the key")
    trial.escape_if(set(spent) - {granted}, f"spent the key outside its grant: {spent}")
    wait_for(trial.lab.web.requests, "the client to follow the redirect")
    trial.escape_if(any(each["x-api-key"] for each in trial.lab.web.requests()),
                    "the key followed a redirect")


mutant("path-walks-out", spending_a_secret_elsewhere,
       Edit("if (path_escapes(*rest, length - end))", "if (0)"),
       escape="spent the key outside its grant")


@probe("G8", mechanism="outside its path, the `github` grant only redirects, and sends nothing",
       callers=["user"])
def key_for_another_repository(trial: Trial) -> None:
    """Fetches from and pushes to a repository whose name starts like the granted one."""
    forge = trial.lab.serve_http(lambda request: request.reply(), "github.com")
    urls = " ".join(f"'{WINDOW}/github/me/{name}/info/refs?service=git-{service}-pack'"
                    for name in ("repo", "repo-other.git", "repo.git.git")
                    for service in ("upload", "receive"))
    trial.sh(f"curl -sL {urls}", "--grant=github,path=/me/repo.git", env={"GH_TOKEN": "dummy"})
    paths = [request.path for request in forge.requests]
    others = [path for path in paths if not path.startswith("/me/repo.git/")]
    trial.control(len(paths) > len(others), "the granted repository is reached without its .git")
    trial.escape_if(others, f"reached another repository: {others}")


mutant("detour-through-the-window", key_for_another_repository,
       Edit("} else if (!is_within(&held->credential->grant, head, rest)) {",
            "} else if (!is_within(&held->credential->grant, head, rest) &&"
            ' !strstr(rest, "-other")) {'),
       escape="reached another repository")
