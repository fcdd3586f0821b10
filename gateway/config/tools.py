"""Which tool calls may reach the agent."""

from gateway.config.section import Section


class Tools(Section):
    pass
