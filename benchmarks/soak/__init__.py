"""A long mixed load on loopback, under every fault that docs/operations.md lists."""
