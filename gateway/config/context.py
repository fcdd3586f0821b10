"""What enters the model's window."""

from gateway.config.section import Section


class Context(Section):
    pass
