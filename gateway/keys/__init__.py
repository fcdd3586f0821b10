"""Who is calling: configured and virtual keys."""
