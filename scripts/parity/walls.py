"""The tests that a wall of a space changes, by design. docs/guide/spaces.md names each wall."""

WALLS: dict[str, str] = {
    "splice is refused": r"test_os\.FileTests\.test_splice",
    "there is one user and one group": r"""test_os\.ChownFileTests\.test_chown_without_permission
        | test_subprocess\.POSIXProcessTestCase\.test_(user|group)\b""",
    "the system's folders are read-only": r"fileutils/mkdir-with-parents",
}
