"""What stages see of a request: a view on the client's own JSON, with edit operations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

from gateway.dialects import exact_json, plugins
from gateway.dialects.document import Document, Path, dig, format_path
from gateway.dialects.prompt import Prompt
from gateway.dialects.segments import (
    Content,
    Loan,
    Role,
    Segment,
    Text,
    ToolDefinition,
    digest_of,
    spelling_of,
    string,
)

MAX_MODEL_LENGTH = 256
MAX_COUNT = 2**31

_MAX_MEANINGS = 4096
_meanings: dict[tuple[type, Role, bytes], tuple[bytes, int]] = {}
"""Digests and sizes by spelling. Most of a request was in the one before it, and need not be made plain again."""


class ShapeError(ValueError):
    """The body is JSON, but not a request of this dialect."""


class RequestView(ABC):
    history_key: ClassVar[str]
    """The field that holds the list of messages."""
    prompt_keys: ClassVar[tuple[str, ...]]
    """The fields that segments are read from."""
    takes_output_limit: ClassVar[bool] = True
    marks_model_text: ClassVar[bool] = False
    """Whether a model's text comes back in a form of its own, unlike an assistant message that a program wrote."""

    def __init__(self, document: Document, url_model: str = "", url_stream: bool = False) -> None:
        self.document = document
        self.body: dict[str, Any] = document.root
        """The parsed JSON. Never change it in place: forks share it."""
        self._url_model = url_model
        self._url_stream = url_stream
        self._prompt: Prompt | None = None
        self.loans: dict[str, Loan] = {}
        """By a list's name, what an earlier request has read of it."""
        self._unedited: dict[int, Segment] = {}
        """The segments from before an edit, by their values' `id`: an edit leaves other values in place."""

    # Reading

    def get(self, *path: str | int) -> Any:
        if len(path) == 1:
            return self.body.get(path[0])  # type: ignore[arg-type]
        return dig(self.body, *path) if not path or path[0] in self.body else None

    @property
    def prompt(self) -> Prompt:
        if self._prompt is None:
            self._prompt = self._read_prompt()
        return self._prompt

    @property
    def tools(self) -> list[Segment]:
        return (self._prompt or self.prompt).tools

    @property
    def system(self) -> list[Segment]:
        return (self._prompt or self.prompt).system

    @property
    def messages(self) -> list[Segment]:
        return (self._prompt or self.prompt).messages

    @property
    def tool_definitions(self) -> list[ToolDefinition]:
        """Every declared tool, with those that a message adds later or a field switches on."""
        listed = [each for holder in self.tools + self.system + self.messages for each in holder.content.definitions]
        return listed + [ToolDefinition(name, "", None, hosted=True) for name in self._tools_in_fields()]

    @property
    def model(self) -> str:
        model: str = self.body["model"]
        return model

    @property
    def stream(self) -> bool:
        return self.body.get("stream") is True

    @property
    def max_output_tokens(self) -> int | None:
        """Zero is no limit: some servers take it for a field that was not set."""
        return whole_number(self.get(*self.output_limit_path)) or None

    @property
    @abstractmethod
    def output_limit_path(self) -> Path: ...

    @property
    def other_output_limits(self) -> list[Path]:
        """Where this request sets a limit that some server would follow instead."""
        return []

    @property
    def output_limits(self) -> list[int | None]:
        """Every limit that some server would follow. None stands for one that is missing or lifted."""
        limits = [self.max_output_tokens]
        for path in self.other_output_limits:
            limits.append(whole_number(self.get(*path)) or None)
        return limits

    @property
    def choices(self) -> int:
        """How many answers the provider will write, each up to the output limit."""
        return 1

    @property
    def thinking_budget(self) -> int:
        return (whole_number(self.get(*path)) or 0) if (path := self.thinking_budget_path) else 0

    @property
    def highest_thinking_budget(self) -> int:
        """With those of the provider's fallbacks. No output limit may be lowered to it."""
        return self.thinking_budget

    @property
    def thinking_budget_path(self) -> Path:
        """Empty where the output limit does not have to leave room for one."""
        return ()

    @property
    def output_schema(self) -> Any:
        """The JSON Schema that the reply must fit: `{}` for any JSON, None for free text."""
        return None

    @property
    def previous_response_id(self) -> str | None:
        return None

    @property
    def continuation(self) -> str:
        """A token with which the request asks for more of an answer. Its history is the same as before."""
        return ""

    @property
    def prefill(self) -> list[Text]:
        """The start of the answer, if the client wrote one."""
        last = [message for message in self.messages[-1:] if message.role == "assistant" and not self.is_paused]
        return [text for message in last for text in message.texts]

    @property
    def is_paused(self) -> bool:
        """The history ends in a turn that the provider broke off while its own tools ran. That is no prefill."""
        messages = self.messages
        return bool(messages and messages[-1].content.hosted_call)

    @property
    def may_get_media(self) -> bool:
        return False

    @property
    def open_ended_cost(self) -> str:
        """What a field of the request, not a tool or a message, may add to the bill, if anything."""
        return "server_tools" if plugins.has_fees(self.body, self.model) else ""

    @property
    def other_input(self) -> list[Any]:
        """What the model reads beside the prompt's segments."""
        return [schema] if (schema := self.output_schema) else []

    @property
    def predicted(self) -> list[Text]:
        """What the client expects the answer to be."""
        return []

    @property
    def price_tier(self) -> str:
        """The service tier or the speed that the request asks for, where that may change the price."""
        return string(self.body.get("service_tier"))

    @property
    def is_regional(self) -> bool:
        """The request asks to be served in one part of the world, which costs more."""
        return False

    @property
    def stored_conversation(self) -> str | None:
        """The id of a history that the provider holds."""
        return None

    @property
    def stored_references(self) -> list[str]:
        """Ids of earlier replies, or their items, that the provider would read back."""
        return []

    @property
    def opaque(self) -> bool:
        """The provider holds the earlier turns, so the request shows only what is new."""
        return False

    @property
    def is_partly_stored(self) -> bool:
        """The provider holds the earlier turns, or only an opening after which the client resends them."""
        return self.opaque

    @property
    def in_background(self) -> bool:
        """The provider answers later, through another call."""
        return False

    def check_shape(self) -> None:
        """Raises `ShapeError` unless the fields that stages rely on have their types."""
        self._check_model()
        history = self.body.get(self.history_key)
        if not isinstance(history, list) or not history:
            raise ShapeError(f"`{self.history_key}` must be a list with at least one entry")
        self._check_fields()

    # Editing

    def fork(self) -> Self:
        fork = type(self)(self.document.fork(), self._url_model, self._url_stream)
        fork._prompt = self._prompt
        fork._unedited = self._unedited
        return fork

    def set(self, path: Path, value: Any) -> None:
        self._before_edit(path)
        self.document.set(path, value)
        self.body = self.document.root

    def delete(self, path: Path) -> None:
        self._before_edit(path)
        self.document.delete(path)
        self.body = self.document.root

    def set_model(self, model: str) -> None:
        if model != self.model:
            self.set(("model",), model)

    def set_max_output_tokens(self, tokens: int, *, old_name: bool = False) -> None:
        """Raises no limit. Where an API has two names for it and the request uses neither, `old_name` chooses."""
        if (limit := self.max_output_tokens) is None or limit > tokens:
            self.set(self.output_limit_path, tokens)
        own, others = self.max_output_tokens, {path: whole_number(self.get(*path)) for path in self.other_output_limits}
        if lowered := {path: tokens if each else own for path, each in others.items() if not each or each > tokens}:
            self._set_all(lowered)

    def set_texts(self, values: dict[Text, str]) -> None:
        self._set_all({text.path: self._decode(new) if text.encoded else new for text, new in values.items()})

    def splice_messages(self, dropped: frozenset[int], added: dict[int, list[Any]]) -> None:
        """Drops and inserts in one pass. Both name indexes of the history list; `added` go after theirs."""
        history: list[Any] = []
        for index, message in enumerate(self._history()):
            if index not in dropped:
                history.append(message)
            history += added.get(index, ())
        self.set((self.history_key,), history)

    def append_messages(self, messages: list[Any]) -> None:
        self.set((self.history_key,), self._history() + messages)

    def note(self, text: str) -> Any:
        """A user message of this dialect."""
        return {"role": "user", "content": text}

    def forbid_tool_use(self) -> None:
        """Leaves the tool list as it is, so that the cache holds."""
        if self.tools:
            self.set(("tool_choice",), "none")

    def ask_for_usage(self) -> bool:
        """Makes sure that the reply reports its usage. True if the client had not asked, and must not see it."""
        return False

    # For the dialects

    @abstractmethod
    def _read_prompt(self) -> Prompt: ...

    def _segment(
        self, role: Role, path: Path, value: Any, plain: Callable[[Any], Any], read: Callable[[Segment], Content]
    ) -> Segment:
        known = self._unedited.get(id(value))
        spelling = known.spelling if known else spelling_of(value)
        if (meaning := _meanings.get(key := (type(self), role, spelling))) is None:
            if len(_meanings) >= _MAX_MEANINGS:
                _meanings.clear()
            data = exact_json.dumps(plain(value), sort_keys=True)
            meaning = _meanings[key] = digest_of(data), len(data)
        return Segment(role, path, value, spelling, meaning[0], meaning[1], read)

    def _entries(
        self,
        key: str,
        role: Callable[[Any], Role],
        plain: Callable[[Any], Any],
        read: Callable[[Segment], Content],
    ) -> list[Segment]:
        """A segment for each object in the list at `key`."""
        segments = self.loans[key].segments if key in self.loans else []
        if type(entries := self.body.get(key)) is list:
            for index in range(len(segments), len(entries)):
                if type(entry := entries[index]) is dict:
                    segments.append(self._segment(role(entry), (key, index), entry, plain, read))
        return segments.copy()

    def _unchecked(self, key: str) -> Iterator[tuple[int, Any]]:
        """The entries of the list at `key`, but for those that an earlier request has passed."""
        known = len(self.loans[key].segments) if key in self.loans else 0
        return enumerate(entries[known:], known) if type(entries := self.body.get(key)) is list else iter(())

    def _set_all(self, values: dict[Path, Any]) -> None:
        """One `set` for each would copy a long list as often as it has entries."""
        for path in values:
            self._before_edit(path)
        self.document.set_all(values)
        self.body = self.document.root

    def _before_edit(self, path: Path) -> None:
        self.loans = {}  # they describe the lists as the client sent them
        if self._prompt is not None and path[0] in self.prompt_keys:
            prompt, self._prompt = self._prompt, None
            self._unedited = {id(each.value): each for each in (*prompt.tools, *prompt.system, *prompt.messages)}

    def _history(self) -> list[Any]:
        history: list[Any] = self.body.get(self.history_key) or []
        return history

    def _decode(self, value: str) -> Any:
        """The JSON to store for a rewritten `Text` that is `encoded`."""
        try:
            return exact_json.loads(exact_json.encode(value))
        except exact_json.JsonError:
            return value

    def _check_model(self) -> None:
        model = self._url_model or self.body.get("model")
        if not isinstance(model, str) or not model.strip():
            raise ShapeError("`model` must be a model's name")
        if len(model) > MAX_MODEL_LENGTH or not model.isprintable():
            raise ShapeError(f"`model` must be printable text of at most {MAX_MODEL_LENGTH} characters")

    def _check_fields(self) -> None:
        body = self.body
        for key in (self.history_key, "tools") if "tools" in body else (self.history_key,):
            for index, entry in self._unchecked(key):
                if type(entry) is not dict:
                    raise ShapeError(f"`{key}[{index}]` must be an object")
        if not isinstance(body.get("tools"), _LIST_TYPES):
            raise ShapeError("`tools` must be a list")
        if not isinstance(body.get("stream"), _SWITCH_TYPES):
            raise ShapeError("`stream` must be true or false")
        self._check_count(self.output_limit_path)

    def _tools_in_fields(self) -> list[str]:
        """Those that the provider would run although no list declares them."""
        return ["web_search"] if plugins.asks_for_search(self.body, self.model) else []

    def _check_count(self, path: Path) -> None:
        value = self.get(*path)
        if value is not None and whole_number(value) is None:
            raise ShapeError(f"`{format_path(path)}` must be a whole number, zero or more")

    def _check_messages(self) -> None:
        for index, message in self._unchecked(self.history_key):
            if type(message.get("role")) is not str:
                raise ShapeError(f"`{self.history_key}[{index}].role` must be a string")
            if not isinstance(message.get("content"), _CONTENT_TYPES):
                raise ShapeError(f"`{self.history_key}[{index}].content` must be a string or a list of blocks")


_CONTENT_TYPES = (str, list, type(None))
_SWITCH_TYPES = (bool, type(None))
_LIST_TYPES = (list, type(None))


def as_definition(_: Any) -> Role:
    return "definition"


def whole_number(value: Any) -> int | None:
    """Reads a count as providers do, `1024.0` included. Absurd ones are capped so that arithmetic stays in range."""
    if type(value) is int and 0 <= value < MAX_COUNT:
        return value
    if value is None or isinstance(value, bool | str | list | dict):
        return None
    number = value if isinstance(value, int) else float(value)
    if not number >= 0 or (number < MAX_COUNT and number != int(number)):
        return None
    return int(min(number, MAX_COUNT))
