"""Between the pipeline and the ledger: who pays, what a call may cost, what it did cost, and what to say about it."""

from gateway.accounting.service import Accounting, open_ledger

__all__ = ["Accounting", "open_ledger"]
