"""Checks each tool call before the agent sees it."""

from gateway.stages.tool_policy.hosted import HostedTools
from gateway.stages.tool_policy.stage import ToolPolicy

__all__ = ["HostedTools", "ToolPolicy"]
