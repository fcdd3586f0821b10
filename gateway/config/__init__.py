"""The YAML config: one file a feature, checked whole before anything starts."""
