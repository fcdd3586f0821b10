"""Turns advice about tools into findings."""

from gateway.dialects.view import RequestView
from gateway.pipeline.exchange import Exchange, Finding
from gateway.stages.tool_results import ToolResults
from gateway.state.links import digest_segments
from policies.tools.lint import Advice, ToolDefinition, lint_result, lint_tools

MAX_ADVICE = 10
MAX_TOOL_SETS = 256

_QUIET = ("missing_description", "unbounded_schema")
"""Most agents would always have these, so they stay out of `x-tidegate-flags`."""


class Lint:
    def __init__(self) -> None:
        self._by_tool_set: dict[str, list[Advice]] = {}

    def record(self, exchange: Exchange, results: ToolResults) -> None:
        """Definitions are looked at when a conversation starts, results when they are new."""
        advice = [*self._about_definitions(exchange.request)] if exchange.identity.previous is None else []
        for message in exchange.new_messages[-MAX_ADVICE:]:
            for result in message.results if message.role == "result" else ():
                if lint_result("", result.text, result.is_error):  # To find the tool's name reads the history.
                    advice += filter(None, [lint_result(results.name(result), result.text, result.is_error)])
        for code, tool, words in list(dict.fromkeys(advice))[: 2 * MAX_ADVICE]:
            if code in _QUIET:
                exchange.findings.append(Finding(code, exchange.stage, "", {"tool": tool[:200], "advice": words}))
            else:
                exchange.flag(code, tool=tool[:200], advice=words)

    def _about_definitions(self, request: RequestView) -> list[Advice]:
        if not request.tools:
            return []
        digest = digest_segments(request.tools)
        if digest not in self._by_tool_set:
            if len(self._by_tool_set) >= MAX_TOOL_SETS:
                self._by_tool_set.clear()
            commonest_last = sorted(advice_on_tools(request), key=lambda each: each.code == "unbounded_schema")
            self._by_tool_set[digest] = commonest_last[:MAX_ADVICE]
        return self._by_tool_set[digest]


def advice_on_tools(request: RequestView) -> list[Advice]:
    """Tools that the provider defines have neither a schema nor a description here, and need none."""
    own = [tool for tool in request.tool_definitions if tool.schema is not None or tool.description]
    return lint_tools([ToolDefinition(tool.name, tool.description, tool.schema) for tool in own])
