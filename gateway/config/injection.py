"""Screening for injected instructions."""

from gateway.config.section import Section


class Injection(Section):
    pass


class Languages(Section):
    pass
