"""Escape probes, one topic a module, and the lab that they run in. See docs/internals/testing.md."""
