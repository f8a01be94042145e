"""The lists of what the verifier reads. Unit tests show it one difference at a time."""

from probes.lab.tables import Unit, cleared, elements, flags, rewritten, table

MOUNTS_C, PROCESS_C = "runtime/verify/mounts.c", "runtime/verify/process.c"
NAMESPACES_C, STEERING_C = "runtime/verify/namespaces.c", "netns/verify_steering.c"
END_OF_FUNCTION = "\n}\n"

table("verified-namespaces", "The namespaces that the verifier compares with the host's",
      NAMESPACES_C, elements("kinds"), Unit("verifier"))
table("verified-privileges", "The privileges that it reads", PROCESS_C,
      elements("fixed_fields"), Unit("verifier"))
table("verified-ids", "The ids that it reads", PROCESS_C,
      flags("char ids[VALUE_SIZE];", r"expect_field\(.*\)", '"Groups", "");'),
      Unit("verifier"), cleared)
table("verified-maps", "The id maps", NAMESPACES_C,
      flags('verify_map(inspection, "uid_map"', r"verify_map\([^;]*\)", "expected->gid);"),
      Unit("verifier"), cleared)
table("verified-limits", "The limits on core files and processes", PROCESS_C,
      flags('{"Max core file size"', r'\{"Max (core file size|processes)"[^}]*\}'),
      Unit("verifier"), rewritten("one more in", r"\", (.*)\}", r'", (\1) + 1}'))
table("verified-inheritance", "What a first process must not inherit", PROCESS_C,
      flags("static void verify_inheritance", r'finding\(inspection, "(directory|environment)".*\)',
            END_OF_FUNCTION), Unit("verifier"), cleared)

table("verified-mount-flags", "The flags that it needs of a mount", MOUNTS_C, elements("needed"),
      Unit("verify_mounts"))
table("verified-mount-types", "The type that it needs of each kind", MOUNTS_C, elements("types"),
      Unit("verify_mounts"), rewritten("without", r'"\w+"', "NULL"))
table("verified-mount-facts", "A mount's propagation, source and size", MOUNTS_C,
      flags("if (seen->propagates)",
            r"seen->propagates|found\.st_\w+ != planned->\w+|\(space\.f_blocks - 1.*planned->size",
            "larger than its limit"), Unit("verify_mounts"), cleared)
table("verified-cgroup-files", "The limit files of both versions of cgroups",
      "runtime/verify/cgroups.c",
      flags("static void verify_memory", r"expect\(&group.*\)", "void verify_cgroups"),
      Unit("verify_cgroups"), cleared)

table("verified-listeners", "The listeners whose place it checks", "netns/verify.c",
      elements("listeners"), Unit("verify_network"))
table("verified-netlink", "The same for its own netlink sockets", "netns/verify.c",
      flags("void network_verify", r"!lives_in\([^)]*\)", END_OF_FUNCTION), Unit("verify_network"),
      cleared)
table("verified-filter-links", "The links on which it looks for filters", STEERING_C,
      elements("links"), Unit("verify_network"))
table("verified-filter-hooks", "The hooks at which it looks", STEERING_C, elements("hooks"),
      Unit("verify_network"))
