"""PromQL for the panels."""

from typing import NamedTuple

STEP, RANGE = "$__interval", "$__range"
IN_NAMESPACE = 'namespace=~"$namespace"'


class Count(NamedTuple):
    """A counter, without its `tidegate_` prefix, and the matchers that narrow it."""

    name: str
    where: str = ""
    has_key: bool = True

    def during(self, window: str, by: str = "") -> str:
        """A series appears with its first events already counted, and `increase` alone would leave those out."""
        matchers = filter(None, [IN_NAMESPACE, 'key=~"$key"' if self.has_key else "", self.where])
        series = f"tidegate_{self.name}{{{', '.join(matchers)}}}"
        first = f"min_over_time({series}[{window}]) unless last_over_time({series}[1h] offset {window})"
        return f'sum by ({by}) (increase({series}[{window}]) or label_replace({first}, "first", "yes", "", ""))'


def ratio(part: Count, whole: Count, window: str, by: str = "") -> str:
    """Zero where the part has no series, and a gap where nothing happened."""
    total = whole.during(window, by)
    return f"({part.during(window, by)} or 0 * {total}) / ({total} > 0)"


def quantile(share: float, histogram: str, window: str, by: str = "") -> str:
    buckets = Count(f"{histogram}_seconds_bucket", has_key=False).during(window, f"le, {by}" if by else "le")
    return f"histogram_quantile({share}, {buckets}) >= 0"


def budget(figure: str) -> str:
    """Every replica reports the same account."""
    return f"max by (scope, name, period) (tidegate_budget_{figure}_usd{{{IN_NAMESPACE}}})"
