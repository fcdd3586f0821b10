"""Decisions about tool calls: which tools, with which arguments, after which steps."""
