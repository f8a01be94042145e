"""Tables that only classify, and confine nothing themselves. Unit tests prove their rows."""

from probes.lab.tables import (Unit, added, characters, cleared, elements, flags, removed,
                               rewritten, table, words)

RISKS = ["git settings", "ignore rules", "git hook", "shell settings", "CI", "editor settings",
         "agent settings", "build script"]

table("address-ranges", "The addresses that are not public", "policy/address.c", elements("ranges"),
      Unit("addresses"), removed, rewritten("as private", "ADDRESS_FORBIDDEN", "ADDRESS_PRIVATE"))
table("address-embeddings", "The IPv6 ranges that hold an IPv4 address", "policy/address.c",
      elements("embeddings"), Unit("addresses"))
table("framing-headers", "The headers that a grant cannot set", "policy/grant.c",
      elements("framing"), Unit("grants"))
table("gate-messages", "What a gate process may say to the supervisor", "gatekeeper/protocol.c",
      elements("requests"), Unit("gate_messages"))
table("risky-files", "The files that `diff` marks, since tools run them", "policy/risk.c",
      words("rules", but=RISKS), Unit("risk"))
table("secret-files", "The files that look like secrets on their way in", "policy/risk.c",
      words("secret_names"), Unit("risk"))
table("escaped-characters", "The characters that never reach a terminal", "runtime/base/text.c",
      flags("return c < 0x20 ||", r"c < 0x20|\([^()]*\)"), Unit("text"), cleared,
      rewritten("all but the first of", ">=", ">"), rewritten("all but the last of", "<", "+ 1 <"))
table("reserved-schemas", "The schemas that are the worker protocol's own", "policy/envelope.c",
      elements("reserved"), Unit("frames"))
table("name-presets", "The names that each preset allows", "policy/presets.c",
      elements("name_presets"), Unit("rules"), removed,
      rewritten("one more name in", r"\}\}", ', "example.org"}}'))
table("path-separators", "What ends a `..` in a path", "policy/path.c",
      flags("return c == '/'", r"c == '\\?.'", ";\n"), Unit("paths"), cleared)
table("query-tokens", "The tokens that the dispatcher takes out of a query",
      "policy/dispatch_route.c", flags('strcasecmp(name, "oc_url_token")', r"strcasecmp.*?== 0"),
      Unit("dispatch"), cleared)
table("retried-methods", "The methods that a relay may send twice", "gatekeeper/http/exchange.c",
      elements("idempotent"), Unit("gatekeeper"), removed, added(lambda _: ["PATCH", "POST"]))
HEAD_C = "gatekeeper/http/head.c"
table("name-characters", "The characters that a relay refuses in a header's name", HEAD_C,
      characters("strpbrk(name, "), Unit("gatekeeper"))
table("value-characters", "The same for its value", HEAD_C, characters(':") || strpbrk(value, '),
      Unit("gatekeeper"))
table("target-characters", "The same for a target", HEAD_C, characters("strpbrk(target, "),
      Unit("gatekeeper"))
