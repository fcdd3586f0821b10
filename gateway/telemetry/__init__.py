"""Spans, metrics, logs and webhooks, all fed after the response has gone."""
