"""Money and limits: prices, the ledger, loop and spike detection."""
