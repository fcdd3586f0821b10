"""Decisions about content: injection, PII, tools, output contracts, routing and thinking."""
