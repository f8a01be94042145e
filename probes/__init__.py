"""Escape probes, one topic a module, and their lab. See docs/internals/testing.md."""
