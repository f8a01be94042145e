"""Checks in a fresh Debian 12: an emulated guest, or a root folder.

See docs/internals/testing.md.
"""
