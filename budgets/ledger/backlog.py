"""Settlements that wait in memory for the store to come back."""

from itertools import islice

from budgets.ledger.records import Bill, Settlement

_ITEMISED = 20_000


class Backlog:
    """Keeps the first settlements as they are. Later ones are summed by key and team, so memory stays bounded."""

    def __init__(self, itemised: int = _ITEMISED) -> None:
        self._itemised = itemised
        self._waiting: dict[str, Settlement] = {}
        self._sums: dict[tuple[str, ...], Settlement] = {}

    def add(self, settlement: Settlement) -> None:
        hold, bill, recorded = settlement
        # Those with a stored hold are bounded by the calls that were in flight when the store went down.
        if recorded or len(self._waiting) < self._itemised:
            self._waiting.setdefault(hold["id"], settlement)
        elif bill.usd or bill.tokens:
            self._add_to_sum(settlement)

    def _add_to_sum(self, settlement: Settlement) -> None:
        hold, bill, _ = settlement
        payers = tuple(name for name in hold["accounts"] if name.startswith(("key:", "team:")))
        if earlier := self._sums.get(payers):
            earlier.hold["step"] += hold["step"]
            total = Bill(earlier.bill.usd + bill.usd, earlier.bill.tokens + bill.tokens)
            self._sums[payers] = earlier._replace(bill=total)
        else:
            summed = hold.copy()
            summed.update({"id": f"{hold['id']}-sum", "accounts": list(payers), "counts": {}, "closing": 0})
            self._sums[payers] = Settlement(summed, Bill(bill.usd, bill.tokens), recorded=False)

    def oldest(self, count: int) -> list[Settlement]:
        if not self._waiting:
            # A sum stops growing before it is first sent, since the store bills each id once.
            self._waiting = {settlement.hold["id"]: settlement for settlement in self._sums.values()}
            self._sums = {}
        return list(islice(self._waiting.values(), count))

    def remove(self, written: list[Settlement]) -> None:
        for settlement in written:
            self._waiting.pop(settlement.hold["id"], None)

    def usd(self) -> int:
        return sum(settlement.bill.usd for settlement in (*self._waiting.values(), *self._sums.values()))
