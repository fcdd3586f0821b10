"""Fuzz targets for the parsers. Each module has `check(data)`, which raises on a fault."""
