"""Turns advice about tools into findings."""

from gateway.pipeline.exchange import Exchange, Finding
from gateway.stages.tool_policy.tool_sets import MAX_ADVICE, ToolSets
from gateway.stages.tool_results import ToolResults
from policies.tools.lint import Advice, lint_result

_QUIET = ("missing_description", "unbounded_schema")
"""Most agents would always have these, so they stay out of `x-tidegate-flags`."""


def record_advice(exchange: Exchange, tool_sets: ToolSets, results: ToolResults) -> None:
    """Definitions are looked at when a conversation starts, results when they are new."""
    advice: list[Advice] = []
    if exchange.identity.previous is None and exchange.request.tools:
        advice += tool_sets.of(exchange.request).advice
    for message in exchange.new_messages[-MAX_ADVICE:]:
        for result in message.results[:MAX_ADVICE] if message.role == "result" else ():
            if lint_result("", result.text, result.is_error):  # To find the tool's name reads the history.
                advice += filter(None, [lint_result(results.name(result), result.text, result.is_error)])
    for code, tool, words in dict.fromkeys(advice):
        if code in _QUIET:
            exchange.findings.append(Finding(code, exchange.stage, "", {"tool": tool[:200], "advice": words}))
        else:
            exchange.flag(code, tool=tool[:200], advice=words)
