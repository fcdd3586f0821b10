"""Providers: where a call goes, and the transport that takes it there."""
