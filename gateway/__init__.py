"""The server: everything that knows HTTP or a provider's wire format."""

__version__ = "0.1.0"
