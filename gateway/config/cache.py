"""Protection of the prompt cache."""

from gateway.config.section import Section


class Cache(Section):
    pass
