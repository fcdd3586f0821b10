"""One file a stage; each is a thin adapter over a library."""
