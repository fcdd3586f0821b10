"""The five dashboards. Each is a list of rows, and a row's panels share its width."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink, DatasourceVariable, QueryVariable
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from dashboards.panels import NUMBER, SECONDS, SHARE, SOURCE, USD, Panel, bars, figure, largest, lines, ranking, total
from dashboards.queries import IN_NAMESPACE, RANGE, STEP, Count, budget, quantile, ratio

Rows = list[list[Panel]]

_GRID_WIDTH = 24
_TAGS = ["tidegate"]
_LIMITS = "iteration_limit|token_budget|cost_budget|deadline|tool_call_limit|loop_detected|rate_limited|budget_held"

REQUESTS, RUNS, STEPS = Count("requests_total"), Count("runs_total"), Count("steps_total")
COST, LOST = Count("cost_usd_total"), Count("cache_lost_usd_total")
INPUT, CACHED = Count("tokens_total", 'type="input"'), Count("tokens_total", 'type="cache_read"')
ERRORS = Count("requests_total", 'error!=""')
MUTATIONS = Count("cache_prefix_total", 'prefix="mutated"')
TOOL_CALLS, FINDINGS = Count("tool_calls_total"), Count("findings_total")


def overview() -> Rows:
    attempts = Count("upstream_attempts_total", has_key=False)
    replicas = {
        "replicas": f"count(tidegate_state_up{{{IN_NAMESPACE}}})",
        "reaching the store": f"sum(tidegate_state_up{{{IN_NAMESPACE}}})",
        "distinct configs": f"count(count by (hash) (tidegate_config_info{{{IN_NAMESPACE}}} == 1))",
    }
    return [
        [
            total("Requests", "All requests, answered or not.", REQUESTS),
            total("Spend", "Estimates included.", COST, USD),
            figure("Cost per run", "A sub-agent counts as a run.", ratio(COST, RUNS, RANGE), USD),
            _cache_share(),
            figure("Refused or failed", "With an error of the gateway's.", ratio(ERRORS, REQUESTS, RANGE), SHARE),
            figure("Gateway time, p99", "In its own stages, for all keys.", quantile(0.99, "overhead", RANGE), SECONDS),
        ],
        [bars("Requests by status", "As the client saw it.", REQUESTS, "status"), _spend_by_key()],
        [
            bars("Refusals and failures", "By the code in x-tidegate-error.", ERRORS, "error"),
            bars("Calls to providers", "For all keys, with retries and fallbacks.", attempts, "provider, outcome"),
        ],
        [
            largest("Findings", "Requests, by what x-tidegate-flags said.", FINDINGS, "finding"),
            lines("Replicas", "All should reach the store, and share one config.", replicas, NUMBER).decimals(0),
        ],
    ]


def cost() -> Rows:
    account, used = "{{scope}} {{name}}, {{period}}", f"{budget('spent')} / ({budget('limit')} > 0)"
    limited = Count("requests_total", f'error=~"{_LIMITS}"')
    return [
        [
            total("Spend", "Estimates included.", COST, USD),
            figure("Cost per run", "A sub-agent counts as a run.", ratio(COST, RUNS, RANGE), USD),
            figure("Steps per run", "Answered steps.", ratio(STEPS, RUNS, RANGE)),
            total("Refused by a limit", "Budgets, loop limits and rates.", limited),
        ],
        [_spend_by_key(), bars("Spend by model", "Of the model that was called.", COST, "provider, model", USD)],
        [
            ranking("Budgets used now", "Of all keys and teams, grants included.", used, account, SHARE).max(1),
            lines("Budgets left", "Of all keys and teams.", {account: f"{budget('limit')} - {budget('spent')}"}, USD),
        ],
        [
            lines("Cost per run by key", "Spend over runs begun.", {"{{key}}": ratio(COST, RUNS, STEP, "key")}, USD),
            largest("Tokens", "Input includes the cache's; output includes reasoning.", Count("tokens_total"), "type"),
            largest("Limits reached", "Refused requests.", limited, "key, error"),
        ],
    ]


def cache() -> Rows:
    by_key = {"{{key}}": ratio(CACHED, INPUT, STEP, "key")}
    return [
        [
            _cache_share(),
            total("Lost to misses", "An estimate: what a hit would have saved.", LOST, USD),
            total("Tokens that missed", "An estimate.", Count("cache_lost_tokens_total")),
            total("Mutated prefixes", "Prompts that changed what had been sent before.", MUTATIONS),
        ],
        [
            lines("Input from the cache, by key", "As the provider reported it.", by_key, SHARE).max(1),
            largest("Dearest misses", "`tidegate explain` gives the place and the fix.", LOST, "key, reason", USD),
        ],
        [
            bars("Prefixes", "How each prompt stood to the one before.", Count("cache_prefix_total"), "prefix"),
            bars("Mutations by cause", "What changed.", MUTATIONS, "cause"),
            bars("What the cache gave", "Against what the prefix should.", Count("cache_outcomes_total"), "outcome"),
        ],
    ]


def safety() -> Rows:
    injections = Count("findings_total", 'finding="injection"')
    leaks = Count("findings_total", 'finding=~"pii|prompt_leak"')
    rules = Count("findings_total", 'finding=~"tool_rule|approval_required"')
    per_step = f"{TOOL_CALLS.during(STEP, 'tool')} / on () group_left () ({STEPS.during(STEP)} > 0)"
    return [
        [
            total("Injections", "Requests with suspect text, blocked or not.", injections),
            total("Leaks", "Replies with personal data, secrets or the system prompt.", leaks),
            total("Tool rules hit", "Replies with a call that was denied, held or flagged.", rules),
            total("Loops stopped", "Steps refused as repeats.", Count("requests_total", 'error="loop_detected"')),
        ],
        [
            bars("Findings", "Requests, by what x-tidegate-flags said.", FINDINGS, "finding"),
            bars("Injections by key", "/admin/findings has the places.", injections, "key"),
        ],
        [
            lines("Tool calls per step", "A line that falls to zero is drift.", {"{{tool}}": per_step}, NUMBER),
            largest("Most called tools", "Calls that models asked for.", TOOL_CALLS, "tool"),
        ],
        [
            bars("Repeated steps", "They reported what their run had seen.", Count("repeated_steps_total"), "key"),
            largest("Would be refused", "What `mode: observe` let through.", Count("would_refuse_total"), "key, error"),
        ],
    ]


def latency() -> Rows:
    def timed(title: str, about: str, histogram: str, by: str) -> Panel:
        return lines(title, about, {"{{" + by + "}}": quantile(0.95, histogram, STEP, by)}, SECONDS)

    spread = {f"p{share * 100:.0f}": quantile(share, "overhead", STEP) for share in (0.5, 0.95, 0.99)}
    spent, ran = (Count(f"stage_seconds_{part}", 'stage!="upstream"', has_key=False) for part in ("sum", "count"))
    means = ratio(spent, ran, RANGE, "stage")
    return [
        [
            figure("Request, median", "To the last byte.", quantile(0.5, "request", RANGE), SECONDS),
            figure("First chunk, median", "Of providers' streams.", quantile(0.5, "first_chunk", RANGE), SECONDS),
            figure("Gateway time, median", "In its own stages.", quantile(0.5, "overhead", RANGE), SECONDS),
            figure("Gateway time, p99", "In its own stages.", quantile(0.99, "overhead", RANGE), SECONDS),
        ],
        [
            lines("Gateway time", "Without providers' time and waits for approval.", spread, SECONDS),
            ranking("Mean time by stage", "tool_policy includes waits for approval.", means, "{{stage}}", SECONDS),
        ],
        [timed("Stages, p95", "Click a name to see it alone.", "stage", "stage")],
        [
            timed("Requests, p95", "To the last byte.", "request", "dialect"),
            timed("Providers, p95", "Each call, to its end.", "upstream", "provider"),
            timed("First chunk, p95", "Of providers' streams.", "first_chunk", "provider"),
        ],
    ]


def rendered() -> dict[str, str]:
    """Each file's text, by its name."""
    boards = {
        "overview": _board("Overview", overview()),
        "cost": _board("Cost and budgets", cost()),
        "cache": _board("Cache", cache()),
        "safety": _board("Safety and tools", safety()),
        "latency": _board("Latency by stage", latency(), by_key=False),
    }
    encoder = JSONEncoder(sort_keys=True, indent=2)
    # Grafana's sidecar puts every chart's files in one folder.
    return {
        f"tidegate-{name}.json": encoder.encode(board.uid(f"tidegate-{name}").build()) + "\n"
        for name, board in boards.items()
    }


def _cache_share() -> Panel:
    return figure("Input from the cache", "As the provider reported it.", ratio(CACHED, INPUT, RANGE), SHARE)


def _spend_by_key() -> Panel:
    return bars("Spend by key", "Estimates included.", COST, "key", USD)


def _board(title: str, rows: Rows, by_key: bool = True) -> Dashboard:
    others = DashboardLink("Tidegate").type(model.DashboardLinkType.DASHBOARDS).tags(_TAGS)
    others.placement(None)  # type: ignore[arg-type]  # the SDK's default hides the links in a menu
    board = (
        Dashboard(f"Tidegate: {title}")
        .tags(_TAGS)
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True).include_vars(True))
        .with_variable(DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(_choice("namespace", "tidegate_state_up"))
    )
    if by_key:
        board.with_variable(_choice("key", f"tidegate_requests_total{{{IN_NAMESPACE}}}"))
    placed = [panel.span(_GRID_WIDTH // len(row)) for row in rows for panel in row]
    for number, panel in enumerate(placed, 1):
        board.with_panel(panel.id(number))
    return board


def _choice(label: str, series: str) -> QueryVariable:
    return (
        QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(model.VariableOption(text="All", value="$__all"))
    )
