"""Where events are sent."""

from gateway.config.section import Section


class WebhookSettings(Section):
    pass
