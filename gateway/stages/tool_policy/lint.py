"""Turns advice about tools into findings. They stay out of `x-tidegate-flags`: most agents would always have some."""

from gateway.pipeline.exchange import Exchange, Finding
from gateway.stages.tool_results import ToolResults
from gateway.state.links import digest_segments
from policies.tools.lint import Advice, ToolDefinition, lint_result, lint_tools

MAX_ADVICE = 10
MAX_TOOL_SETS = 256


class Lint:
    def __init__(self) -> None:
        self._by_tool_set: dict[str, list[Advice]] = {}

    def record(self, exchange: Exchange, results: ToolResults) -> None:
        """Definitions are looked at when a conversation starts, results when they are new."""
        advice = [*self._about_definitions(exchange)] if exchange.identity.previous is None else []
        for message in exchange.new_messages[-MAX_ADVICE:]:
            for result in message.results if message.role == "result" else ():
                if lint_result("", result.text, result.is_error):
                    advice += filter(None, [lint_result(results.name(result), result.text, result.is_error)])
        for code, tool, words in dict.fromkeys(advice[-2 * MAX_ADVICE :]):
            exchange.findings.append(Finding(code, exchange.stage, "", {"tool": tool[:200], "advice": words}))

    def _about_definitions(self, exchange: Exchange) -> list[Advice]:
        if not exchange.request.tools:
            return []
        digest = digest_segments(exchange.request.tools)
        if digest not in self._by_tool_set:
            if len(self._by_tool_set) >= MAX_TOOL_SETS:
                self._by_tool_set.clear()
            # Tools that the provider defines have neither a schema nor a description here, and need none.
            own = [tool for tool in exchange.request.tool_definitions if tool.schema is not None or tool.description]
            definitions = [ToolDefinition(tool.name, tool.description, tool.schema) for tool in own]
            self._by_tool_set[digest] = lint_tools(definitions)[:MAX_ADVICE]
        return self._by_tool_set[digest]
