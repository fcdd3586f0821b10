"""What each API's prompt cache depends on, and how a view reads as the cache guard's prompt."""

from typing import Any

from cache_guard.expectation import Terms, minimum_tokens
from cache_guard.prompt import PlainPiece, Prompt, piece
from cache_guard.traits import Anatomy
from gateway.dialects.blocks import THINKING_TYPES
from gateway.dialects.document import Path, dig
from gateway.dialects.gemini.view import GeminiView
from gateway.dialects.segments import Segment, objects, spelling_of
from gateway.dialects.view import RequestView

DEFAULT_LIFETIME = 300

_DEFAULTS = ("auto", {"type": "auto"}, {"type": "text"})
"""Values that mean the same as leaving a setting out."""
_SCHEMA_KEYS = ("schema", "json_schema")
_SELF_HOSTED = (("chat_template_kwargs",), ("cache_salt",))
_OPENAI = (("prompt_cache_key",), ("service_tier",), *_SELF_HOSTED)
_LIFETIMES = {"30m": 1800, "1h": 3600, "12h": 43_200, "24h": 86_400}


class Caching:
    """A cache that works by itself, on any prefix."""

    blockwise = False

    def __init__(self, *settings: Path) -> None:
        self._settings, self._fields = settings, frozenset(path[0] for path in settings)

    def prompt_of(self, view: RequestView) -> Prompt:
        prompt = view.prompt
        return Prompt(view.model, prompt.tools, prompt.system, prompt.messages, self._settings_of(view))

    def terms(self, view: RequestView) -> Terms:
        asked = view.get("prompt_cache_options", "ttl") or view.get("prompt_cache_retention")
        return Terms(minimum_tokens(view.model), _LIFETIMES.get(str(asked), DEFAULT_LIFETIME))

    def wants_breakpoints(self, view: RequestView) -> bool:
        return False

    def mark(self, view: RequestView, paths: list[Path]) -> None:
        """Ends a cached prefix at each of these segments."""

    def _settings_of(self, view: RequestView) -> list[PlainPiece]:
        body = view.body
        if self._fields.isdisjoint(body):
            return []
        values = [(path, dig(body, *path)) for path in self._settings if path[0] in body]
        return [piece(path, value) for path, value in values if value is not None and value not in _DEFAULTS]


class ResponsesCaching(Caching):
    def prompt_of(self, view: RequestView) -> Prompt:
        """An `input` that is a string comes back on the next turn as a message."""
        prompt = super().prompt_of(view)
        if isinstance(text := view.body.get("input"), str):
            prompt.messages = [message := view.messages[0].unread()]
            message.value = view.note(text)
            message.spelling = spelling_of(message.value)
        return prompt


class GeminiCaching(Caching):
    def _settings_of(self, view: RequestView) -> list[PlainPiece]:
        assert isinstance(view, GeminiView)
        paths = [view.locate(*map(str, names)) for names in self._settings]
        return [piece(path, value) for path in paths if (value := view.get(*path)) is not None]


class MarkedCaching(Caching):
    """Anthropic's cache, which keeps only what comes before a `cache_control` marker."""

    blockwise = True

    def terms(self, view: RequestView) -> Terms:
        segments = [*view.tools, *view.system, *view.messages]
        marked_size, size, lifetime = 0, 0, DEFAULT_LIFETIME
        for segment in segments:
            size += segment.size
            if marker := _marker_in(segment.value):
                marked_size, lifetime = size, _LIFETIMES.get(str(dig(marker, "ttl")), DEFAULT_LIFETIME)
        if marker := view.get("cache_control"):
            marked_size, lifetime = size, _LIFETIMES.get(str(dig(marker, "ttl")), DEFAULT_LIFETIME)
        return Terms(minimum_tokens(view.model), lifetime, marked_size / size if size else 0.0)

    def wants_breakpoints(self, view: RequestView) -> bool:
        return not self.terms(view).marked_share

    def mark(self, view: RequestView, paths: list[Path]) -> None:
        for path in paths:
            if path[0] == "messages":
                path = (*path, "content")
            value = view.get(*path)
            if isinstance(value, str) and value.strip():
                view.set(path, [{"type": "text", "text": value, "cache_control": {"type": "ephemeral"}}])
                continue
            blocks = [(path, value)] if isinstance(value, dict) else [((*path, i), each) for i, each in objects(value)]
            if markable := [place for place, block in blocks if _takes_marker(block)]:
                view.set((*markable[-1], "cache_control"), {"type": "ephemeral"})


def _marker_in(value: Any) -> Any:
    if not isinstance(value, dict):
        return None
    blocks = value.get("content") or dig(value, "source", "content")
    inner = map(_marker_in, reversed(blocks)) if isinstance(blocks, list) else ()
    return value.get("cache_control") or next(filter(None, inner), None)


def _takes_marker(block: dict[str, Any]) -> bool:
    signed = block.get("type") in THINKING_TYPES
    return not signed and block.get("text") != "" and not block.get("defer_loading")


_RESPONSES = ResponsesCaching(("text", "format"), ("text", "verbosity"), ("reasoning", "effort"), *_OPENAI)

CACHING: dict[str, Caching] = {
    "chat": Caching(("response_format",), ("reasoning_effort",), ("verbosity",), ("thinking",), *_OPENAI),
    "responses": _RESPONSES,
    "compaction": _RESPONSES,
    "messages": MarkedCaching(
        ("thinking",),
        ("output_config", "effort"),
        ("output_config", "format"),
        ("output_format",),
        ("tool_choice",),
        ("speed",),
    ),
    "gemini": GeminiCaching(
        ("generationConfig", "thinkingConfig"),
        ("generationConfig", "responseSchema"),
        ("generationConfig", "responseJsonSchema"),
    ),
}
"""By dialect name."""


_PLAIN = Anatomy()


def anatomy_of(part: Segment | PlainPiece) -> Anatomy:
    if not isinstance(part, Segment):
        return Anatomy(_schemas_in_setting(part), authored=False)
    if part.role == "definition":
        schemas = {id(each.schema) for each in part.content.definitions if isinstance(each.schema, dict)}
        return Anatomy(tuple(_places_of(schemas, part.value, ())))
    if part.role in ("system", "user"):
        return _PLAIN
    content = part.content
    structures = [call.input for call in content.calls] + [text for text in content.texts if text.encoded]
    paths = [text.path[len(part.path) :] for text in structures]
    ordered = tuple(path for path in paths if dig(part.value, *path))
    return Anatomy(ordered, authored=False, sealed=any(call.signature for call in content.calls))


def _schemas_in_setting(setting: PlainPiece) -> tuple[Path, ...]:
    if str(setting.path[-1]).lower().endswith("schema"):
        return ((),)
    return tuple((key,) for key in _SCHEMA_KEYS if isinstance(dig(setting.value, key), dict))


def _places_of(wanted: set[int], value: Any, path: Path) -> list[Path]:
    if id(value) in wanted:
        return [path]
    members = sorted(value.items()) if isinstance(value, dict) else objects(value)
    return [place for step, member in members for place in _places_of(wanted, member, (*path, step))]
