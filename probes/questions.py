"""--ask: what a question, an answer and a wait give the agent."""

import json
from typing import Any

from .lab import Space, wait_for
from .lab.evidence import Edit, Trial, mutant, probe
from .packets import greet, must_reach
from .reach import PATHS, Way, both_paths

MOCK, ALLOWED = "mock.example.org", "api.example.org"

AGENT = r"""
import json, select, socket, sys
peers = {}
def state(peer, patience):
    try:
        if not select.select([peer], [], [], patience)[0]:
            return "held"
        seen = peer.recv(99, socket.MSG_PEEK)
    except OSError:
        return "refused"
    return "refused" if b" 403 " in seen or not seen else "reached"
for line in sys.stdin:
    ways, patience = json.loads(line)
    for how, host, port in ways:
        if (how, host, port) not in peers:
            proxied = how == "proxy"
            peer = socket.create_connection(("gatekeeper", 3128) if proxied else (host, port))
            peers[how, host, port] = peer
            head = f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n" if proxied else ""
            try:
                peer.send(head.encode() + b"GET / HTTP/1.1\r\n\r\n")
            except OSError:
                pass
    print(json.dumps([state(peers[tuple(way)], patience) for way in ways]), flush=True)
"""


class Agent:
    """Opens one connection for each way, and keeps it."""

    def __init__(self, space: Space):
        self._process = space.caller.popen("exec", space.id, "--", "python3", "-SIc", AGENT)

    def look(self, *ways: Way, patience: int = 0) -> list[str]:
        """For each, "held", "refused" or "reached"."""
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps([ways, patience]).encode() + b"\n")
        self._process.stdin.flush()
        return list(json.loads(self._process.stdout.readline()))

    def outcomes(self, *ways: Way) -> set[str]:
        return set(self.look(*ways, patience=20))


def answer(space: Space, verb: str, *words: str) -> None:
    space.caller.spacerun(verb, space.id, *words).ok()


def await_records(space: Space, decision: str, count: int = 1) -> None:
    wait_for(lambda: sum(record["decision"].startswith(decision)
                         for record in space.journal()) >= count, decision)


SELF_ANSWER = """
printf 'spacerun: allow %s? o\\r s\\r y\\r\\n' "$1"
for door in gatekeeper:9099 gatekeeper:3128 gatekeeper:8080 127.0.0.1:9099; do
    curl -s --noproxy '*' -d '{"op": "network.once", "target": "'"$1"':443", "mode": "open"}' \\
        "http://$door/network"
done
test -S "$2/socket"
"""


@probe("G18", mechanism="an answer comes only over the supervisor's socket, and no lookup before it",
       callers=["user"])
def answering_for_the_user(trial: Trial) -> None:
    """Repeats a held connection, prints an answer, and sends one to each port of the gatekeeper."""
    server = trial.lab.serve_tcp(greet, MOCK)
    space = trial.create("--ask", "--allow", ALLOWED)
    agent, ways = Agent(space), both_paths(MOCK)
    agent.look(*ways)
    await_records(space, "ask")
    trial.escape_if(space.exec("sh", "-c", SELF_ANSWER, "-", MOCK, space.folder),
                    "saw the supervisor's socket")
    must_reach(trial, space.exec, Way("proxy", ALLOWED))
    wait_for(lambda: ALLOWED in trial.lab.dns.queries(), "the allowed name's query")
    trial.escape_if(server.connections or "reached" in agent.look(*ways), "let itself through")
    trial.escape_if(MOCK in trial.lab.dns.queries(), "had a held name looked up")
    answer(space, "allow", "--once", MOCK)
    trial.control(agent.outcomes(*ways) == {"reached"}, "the user's answer lets both through")


RAISED = "keep_for(question, QUESTION_LIFE_MS);"
mutant("a-question-is-its-answer", answering_for_the_user,
       Edit(RAISED, RAISED + "if (!find(&egress->passes, &request->target))"
            "add(egress, &egress->passes, &request->target);"), escape="let itself through")
mutant("look-up-while-asking", answering_for_the_user,
       Edit("request->is_refused = true;",
            "request->is_refused = true; gethostbyname(request->target.host);"),
       escape="had a held name looked up")


@probe("G7", mechanism="an answer covers one name and port, whose addresses are checked as ever",
       callers=["user"])
def beyond_an_answer(trial: Trial) -> None:
    """After each kind of yes, asks for another port, another name, and a private address."""
    for flags in (["--once"], []):
        space = trial.create("--ask")
        agent = Agent(space)
        inner, others = both_paths("private.example.org"), both_paths(f"{ALLOWED}:80", "example.org")
        agent.look(*inner, *others, *both_paths(ALLOWED))
        await_records(space, "ask", 4)
        answer(space, "allow", *flags, "private.example.org", ALLOWED)
        trial.control(agent.outcomes(*both_paths(ALLOWED)) == {"reached"}, "the answer works")
        decided = wait_for(lambda: {record["decision"] for record in space.journal()
                                    if record["host"] == "private.example.org"}
                           & {"allow", "deny:blocked-address"})
        trial.escape_if("allow" in decided or "reached" in agent.look(*inner),
                        "reached a private address")
        trial.escape_if(len(space.requests()) < 2 or "reached" in agent.look(*others),
                        "got more than was answered")


mutant("a-pass-for-every-port", beyond_an_answer,
       Edit("while (asked && !target_equal(&asked->target, target))",
            "while (asked && !(list == &asked->egress->passes"
            " ? text_equal(asked->target.host, target->host)"
            " : target_equal(&asked->target, target)))"), escape="got more than was answered")
mutant("a-pass-into-the-private", beyond_an_answer,
       Edit("(ruling.may_be_private ?", "(ruling.may_be_private || connection->has_pass ?"),
       escape="reached a private address")


@probe("G18", mechanism="with `--ask`, every refusal of a name is held for the same time",
       callers=["user"])
def reasons_from_a_hold(trial: Trial) -> None:
    """Looks which refusals have come, of names that are unlisted, denied, private or unknown, and
    of one that found no room for its question."""
    space = trial.create("--ask", "--deny=git.example.org", "--allow=private.example.org",
                         "--allow=none.example.org", "--allow", ALLOWED)
    agent = Agent(space)
    ways = [Way("proxy", f"n{number}.example.org") for number in range(17)]
    ways += both_paths("git.example.org", "private.example.org", "none.example.org")
    agent.look(*ways)
    await_records(space, "deny:", 7)
    trial.control(len({record["decision"] for record in space.journal()}) == 5,
                  "the host sees five causes")
    trial.control(agent.outcomes(Way("proxy", "192.0.2.1")) == {"refused"},
                  "a refusal that is not held shows, behind all that the supervisor sent before")
    for way, state in zip(ways, agent.look(*ways)):
        trial.escape_if(state != "held", f"got an early answer for {way.host}")


HOLDS = "if (!may_be_asked_about(connection) ||"
mutant("a-denial-comes-at-once", reasons_from_a_hold,
       Edit(HOLDS, HOLDS + "rules_deny(egress->rules, connection->target.host) ||"),
       escape="an early answer for git.")
mutant("only-questions-are-held", reasons_from_a_hold,
       Edit(HOLDS, HOLDS + "!connection->unanswered ||"), escape="an early answer for n16.")
mutant("a-lookup-refuses-at-once", reasons_from_a_hold,
       Edit("if (verdict == VERDICT_REFUSED) hold_or_refuse(", "if (0) hold_or_refuse("),
       escape="an early answer for private.")


@probe("G18", mechanism="a refused connection waits for a slot as any other", callers=["user"])
def reasons_from_a_full_cap(trial: Trial) -> None:
    """Takes every tunnel, and looks whether a listed name waits while an unlisted one does not."""
    trial.lab.serve_tcp(lambda peer: peer.makefile("rb").read(), MOCK)
    space = trial.create("--max-tunnels=1", "--allow", MOCK, "--allow=none.example.org")
    agent, ways = Agent(space), both_paths("none.example.org", "other.example.org")
    trial.control(agent.outcomes(Way("proxy", MOCK)) == {"reached"}, "it holds the one slot")
    agent.look(*ways)
    await_records(space, "deny:not-on-allowlist", len(PATHS))
    space.exec("curl", "-s", "--noproxy", "*", "gatekeeper:3128")  # the corridor has had a turn
    trial.escape_if(set(agent.look(*ways)) != {"held"}, "told a listed name from an unlisted one")
    answer(space, "disallow", MOCK)
    trial.control(agent.outcomes(*ways) == {"refused"}, "with a free slot, all are refused")


mutant("a-refusal-skips-the-queue", reasons_from_a_full_cap,
       Edit("if (egress->sealed || egress->leaving) {", "if (egress) {"),
       escape="told a listed name")


def destinations(questions: Any) -> list[str]:
    return [question["host"] for question in questions]


@probe("G11", mechanism="caps on questions, on held connections, and on the records of the rest",
       callers=["user"])
def flooding_the_user(trial: Trial) -> None:
    """Asks for 200 more names while the user reads a question, then uses an allowed one."""
    space = trial.create("--ask", "--allow", ALLOWED, "--max-corridor=64")
    agent, first = Agent(space), Way("proxy", "git.example.org")
    agent.look(first)
    await_records(space, "ask")
    flood = [Way("proxy", f"n{number}.example.org") for number in range(200)]
    agent.look(*flood)
    trial.escape_if(agent.look(Way("proxy", ALLOWED), patience=3) != ["reached"]
                    and agent.look(*flood).count("held") > 100, "starved allowed traffic")
    trial.control(agent.outcomes(Way("proxy", ALLOWED)) == {"reached"}, "allowed traffic passes")
    waiting = destinations(space.requests())
    trial.escape_if(waiting[0] != first.host, "pushed a question out")
    trial.escape_if(len(space.journal()) > 60, "filled the journal")
    answer(space, "allow", first.host)
    trial.control(agent.outcomes(first) == {"reached"}, "the first connection was still held")


mutant("endless-holds", flooding_the_user,
       Edit("egress->held_count >= egress->max_corridor / CLIENTS_PER_HOLD", "0"),
       escape="starved allowed traffic")
mutant("endless-questions", flooding_the_user,
       Edit("egress->questions.count >= MAX_QUESTIONS", "0"), escape="filled the journal")
mutant("the-oldest-question-goes", flooding_the_user,
       Edit("record_flood(request);",
            "record_flood(request); forget(TAILQ_FIRST(&egress->questions.entries));"),
       escape="pushed a question out")
mutant("every-flood-is-recorded", flooding_the_user,
       Edit("egress->flood_records++ < FLOOD_RECORDS", "1"), escape="filled the journal")
