"""Personal data and secrets."""

from gateway.config.section import Section


class Pii(Section):
    pass
