"""The journal, alerts and traces."""

from gateway.config.section import Section


class ObservabilitySettings(Section):
    pass
