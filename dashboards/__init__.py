"""Writes the Grafana dashboards in `grafana/`: `make docs`, or `python -m dashboards`."""
