"""Decisions about what a model gets to read: trimmed results, a bounded window, and text from other sources."""
