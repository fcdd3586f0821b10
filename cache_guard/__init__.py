"""Prompt-cache protection: canonical forms, fingerprints, diagnosis and breakpoints."""
