"""Where each dialect keeps its thinking settings, and the fields that clash with them."""

from abc import ABC, abstractmethod
from typing import Any

from gateway.dialects.document import Path, dig, format_path
from gateway.dialects.gemini.view import GeminiView
from gateway.dialects.segments import objects, string
from gateway.dialects.view import RequestView, ShapeError, whole_number
from policies.thinking.plan import Plan, Stated
from policies.thinking.table import Feature, Level, Setting

ABOVE_HIGH = ("xhigh", "max")
"""Efforts that only some models of a family take."""
_LEVELS: dict[str, Level] = {
    "none": "off",
    "minimal": "off",
    "low": "low",
    "medium": "medium",
    "high": "high",
    **dict.fromkeys(ABOVE_HIGH, "high"),
}
_SAMPLING = ("temperature", "top_p", "top_k", "logprobs", "top_logprobs")
_LOGPROBS = "message.output_text.logprobs"


class ThinkingFields(ABC):
    effort_stands_apart = False
    """An effort holds without thinking too, and does not turn it on."""

    @abstractmethod
    def level(self, view: RequestView) -> Level | None:
        """What the request asks for, if anything."""

    @abstractmethod
    def stated(self, view: RequestView) -> Stated: ...

    @abstractmethod
    def _write(self, view: RequestView, setting: Setting) -> None: ...

    def features(self, view: RequestView) -> set[Feature]:
        return {"sampling"} if any(view.body.get(key) is not None for key in _SAMPLING) else set()

    def apply(self, view: RequestView, plan: Plan) -> list[str]:
        """Edits the request. Returns the names of the fields that had to give way."""
        removed = [key for key in _SAMPLING if key in view.body] if "sampling" in plan.remove else []
        for key in removed:
            view.delete((key,))
        if "sampling" in plan.remove and isinstance(asked := view.body.get("include"), list) and _LOGPROBS in asked:
            view.set(("include",), [each for each in asked if each != _LOGPROBS])
        if "forced_tool" in plan.remove:
            kept = {key: value for key, value in view.body["tool_choice"].items() if key != "name"}
            view.set(("tool_choice",), kept | {"type": "auto"})
            removed.append("tool_choice")
        if plan.setting is not None:
            self._write(view, plan.setting)
            for key, value in plan.setting.template.items():
                view.set(("chat_template_kwargs", key), value)
        return removed


class _Chat(ThinkingFields):
    def level(self, view: RequestView) -> Level | None:
        if view.get("thinking", "type") == "disabled":
            return "off"
        return _LEVELS.get(string(view.get("reasoning_effort")))

    def stated(self, view: RequestView) -> Stated:
        return Stated(view.get("thinking", "type"), view.get("reasoning_effort"), view.get("thinking_token_budget"))

    def features(self, view: RequestView) -> set[Feature]:
        return super().features(view) | ({"chat_tools"} if view.body.get("tools") else set())

    def _write(self, view: RequestView, setting: Setting) -> None:
        _put(view, ("reasoning_effort",), setting.effort)
        _put(view, ("thinking",), setting.type and {"type": setting.type})
        _put(view, ("thinking_token_budget",), setting.budget)


class _Responses(ThinkingFields):
    def level(self, view: RequestView) -> Level | None:
        return _LEVELS.get(string(view.get("reasoning", "effort")))

    def stated(self, view: RequestView) -> Stated:
        return Stated(None, view.get("reasoning", "effort"), None)

    def _write(self, view: RequestView, setting: Setting) -> None:
        _put(view, ("reasoning", "effort") if setting.effort else ("reasoning",), setting.effort)


class _Messages(ThinkingFields):
    effort_stands_apart = True

    def level(self, view: RequestView) -> Level | None:
        kind, effort = view.get("thinking", "type"), _LEVELS.get(string(view.get("output_config", "effort")))
        if kind in ("disabled", "between_tools"):
            return "off"
        if kind == "enabled":
            return _level_of(view.thinking_budget)
        return effort or ("high" if kind == "adaptive" else None)

    def stated(self, view: RequestView) -> Stated:
        return Stated(view.get("thinking", "type"), view.get("output_config", "effort"), view.thinking_budget or None)

    def features(self, view: RequestView) -> set[Feature]:
        found = super().features(view)
        if view.get("tool_choice", "type") in ("any", "tool"):
            found.add("forced_tool")
        if view.get("messages", -1, "role") == "assistant":
            found.add("prefill")
        return found

    def _write(self, view: RequestView, setting: Setting) -> None:
        thinking: dict[str, Any] = {"type": setting.type}
        if setting.budget:
            thinking["budget_tokens"] = setting.budget
        for key in ("display", "block_binding") if setting.type in ("enabled", "adaptive") else ():
            if value := view.get("thinking", key):
                thinking[key] = value
        _put(view, ("thinking",), setting.type and thinking)
        _put(view, ("output_config", "effort"), setting.effort)
        if view.get("output_config") == {}:
            view.delete(("output_config",))
        if setting.type == "disabled":
            # Clearing old thinking blocks is an error where there is no thinking.
            for index, edit in reversed(objects(view.get("context_management", "edits"))):
                if string(dig(edit, "type")).startswith("clear_thinking"):
                    view.delete(("context_management", "edits", index))


class _Gemini(ThinkingFields):
    def level(self, view: RequestView) -> Level | None:
        budget = view.get(*self._place(view, "thinkingBudget"))
        if budget is not None:
            return "medium" if (tokens := whole_number(budget)) is None else _level_of(tokens)
        return _LEVELS.get(string(view.get(*self._place(view, "thinkingLevel"))).lower())

    def stated(self, view: RequestView) -> Stated:
        effort = string(view.get(*self._place(view, "thinkingLevel"))).upper()
        return Stated(None, effort or None, view.get(*self._place(view, "thinkingBudget")))

    def _write(self, view: RequestView, setting: Setting) -> None:
        _put(view, self._place(view, "thinkingBudget"), setting.budget)
        _put(view, self._place(view, "thinkingLevel"), setting.effort)

    def _place(self, view: RequestView, name: str) -> Path:
        assert isinstance(view, GeminiView)
        return view.locate("generationConfig", "thinkingConfig", name)


def _level_of(budget: int) -> Level:
    return "off" if budget == 0 else "low" if budget < 4096 else "medium" if budget < 16384 else "high"


def _put(view: RequestView, path: Path, value: Any) -> None:
    if value is None:
        view.delete(path)
    elif view.get(*path) != value:
        if isinstance(view.get(*path[:-1]), list):
            raise ShapeError(f"`{format_path(path[:-1])}` must be an object")
        view.set(path, value)


THINKING_FIELDS: dict[str, ThinkingFields] = {
    "chat": _Chat(),
    "responses": _Responses(),
    "messages": _Messages(),
    "gemini": _Gemini(),
}
"""By dialect. One that is missing here has no thinking."""
