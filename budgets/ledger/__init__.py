"""Reserve, then settle.

Each run, key, team and end user has an account: a flat map of integers. A call makes two atomic writes. `reserve`
checks every limit, counts the step and holds the call's worst-case cost. `settle` releases the hold and adds the real
cost. `rules.py` is the arithmetic; SQLite runs it in a transaction, and Redis runs its twin in `scripts.py`.
`RedisLedger` is in `budgets.ledger.redis`, so that only its users pay for importing redis-py.
"""

from budgets.ledger.accounts import Account, account_name, run_account
from budgets.ledger.base import Ledger
from budgets.ledger.records import Admission, Bill, Claim, Denial, Hold, Limits
from budgets.ledger.sqlite import SqliteLedger

__all__ = [
    "Account",
    "Admission",
    "Bill",
    "Claim",
    "Denial",
    "Hold",
    "Ledger",
    "Limits",
    "SqliteLedger",
    "account_name",
    "run_account",
]
