"""The tests that a wall of a space changes, by design. docs/guide/spaces.md names each wall."""

WALLS: dict[str, str] = {
}
