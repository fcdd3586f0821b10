"""Connections to SQLite and Redis, shared by the ledger and the gateway's store."""
