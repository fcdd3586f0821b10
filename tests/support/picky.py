"""What hosted models answer with 400, and how hard a request makes them think. Kept apart from the gateway's table."""

from gateway.demo.provider import Failure

_USUAL = {"low", "medium", "high"}
# The efforts that a model takes, its default, and whether Chat tools need the effort `none`.
OPENAI = {
    "gpt-4.1": (set(), None, False),
    "gpt-5-mini-2025-08-07": (_USUAL | {"minimal"}, "medium", False),
    "gpt-5.1": (_USUAL | {"none"}, "none", False),
    "gpt-5.4-mini": (_USUAL | {"none"}, "none", True),
    "gpt-6-luna": (_USUAL | {"none"}, "medium", True),
    "gpt-6.1-sol": (_USUAL, "medium", False),
}
# The types of thinking that a model takes, whether it takes an effort, and whether a tool may be forced.
ANTHROPIC = {
    "claude-haiku-4-5-20251001": ({"enabled", "disabled"}, False, True),
    "claude-sonnet-4-6": ({"enabled", "adaptive", "disabled"}, True, True),
    "claude-opus-4-8": ({"adaptive", "disabled"}, True, True),
    "claude-sonnet-5": ({"adaptive", "disabled"}, True, True),
    "claude-haiku-5-5": ({"adaptive", "disabled"}, True, True),
    "claude-sonnet-5-5": ({"adaptive", "between_tools"}, True, False),
    "claude-opus-5-5": ({"adaptive"}, True, False),
    "claude-fable-5": ({"adaptive"}, True, True),
}
# The budgets or the levels that a model takes.
GEMINI = {
    "gemini-2.5-pro": range(128, 32_769),
    "gemini-2.5-flash": range(24_577),
    "gemini-3-pro-preview": ("LOW", "HIGH"),
    "gemini-3.1-pro-preview": ("LOW", "MEDIUM", "HIGH"),
    "gemini-3-flash-preview": ("MINIMAL", "LOW", "MEDIUM", "HIGH"),
}


def picky(request):
    """A script. Its answer is the thinking setting that it understood."""
    body, model = request.json, request.model
    rules = _anthropic if model in ANTHROPIC else _gemini if model in GEMINI else _openai if model in OPENAI else _other
    faults, setting = rules(body, model)
    broken = [name for name, is_broken in faults.items() if is_broken]
    return Failure(400, f"Refused: {broken}") if broken else " ".join(str(each) for each in setting if each is not None)


def _openai(body, model):
    efforts, default, tools_need_none = OPENAI[model]
    asked = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
    thinks = (asked or default) not in ("none", None)
    return {
        "effort": asked and asked not in efforts,
        "sampling": thinks and body.keys() & {"temperature", "top_p", "logprobs"},
        "tools": thinks and tools_need_none and "messages" in body and "tools" in body,
        "unknown": body.keys() & {"thinking", "thinking_token_budget", "chat_template_kwargs"},
        "max_tokens": efforts and "max_tokens" in body,
    }, [asked or "default"]


def _anthropic(body, model):
    kinds, takes_effort, may_force = ANTHROPIC[model]
    thinking, effort = body.get("thinking", {}), body.get("output_config", {}).get("effort")
    kind, budget = thinking.get("type"), thinking.get("budget_tokens")
    forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    return {
        "type": kind and kind not in kinds,
        "effort": effort and (not takes_effort or (kind in ("disabled", "between_tools") and effort not in _USUAL)),
        "budget": not 1024 <= (budget or 0) < body["max_tokens"] if kind == "enabled" else budget,
        "forced": forced and (kind == "enabled" or not may_force),
        "sampling": kind == "enabled" and body.keys() & {"temperature", "top_k"},
        "prefill": kind == "enabled" and body["messages"][-1]["role"] == "assistant",
    }, [kind or "default", budget, effort]


def _gemini(body, model):
    config = body.get("generationConfig", {}).get("thinkingConfig", {})
    asked = [config[key] for key in ("thinkingBudget", "thinking_budget", "thinkingLevel") if key in config]
    return {"both": len(asked) > 1, "value": asked and asked[0] not in GEMINI[model]}, asked or ["default"]


def _other(body, model):
    """DeepSeek, and self-hosted servers."""
    kind, effort = body.get("thinking", {}).get("type"), body.get("reasoning_effort")
    switch = body.get("chat_template_kwargs", {}).get("enable_thinking")
    efforts = ("none", *_USUAL) if model == "ollama" else ("low", "high", "max")
    faults = {"effort": effort not in (None, *efforts), "type": kind not in (None, "enabled", "disabled")}
    return faults, [
        "template" if switch is not None else kind or "default",
        switch,
        effort,
        body.get("thinking_token_budget"),
    ]
