"""Translation between dialects, for a target that does not speak the client's."""
