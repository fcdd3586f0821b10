"""Thinking levels in each model family's own terms."""
