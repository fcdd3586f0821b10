"""Contracts on the reply."""

from gateway.config.section import Section


class Output(Section):
    pass
