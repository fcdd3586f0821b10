"""What the gateway keeps between requests, in SQLite or Redis."""
