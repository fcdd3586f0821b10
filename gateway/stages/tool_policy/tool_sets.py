"""A request's tools, read once for all the requests that declare the same ones."""

from functools import cached_property

from gateway.dialects import exact_json
from gateway.dialects.reply import Part
from gateway.dialects.segments import Segment, ToolDefinition, digest_of
from gateway.dialects.view import RequestView
from gateway.pipeline.exchange import Exchange
from gateway.stages.tool_results import full_name
from policies.tools import lint
from policies.tools.rules import Call

MAX_ADVICE = 10
MAX_KEPT_SETS = 256
MAX_KEPT_BYTES = 8 * 2**20
MAX_REMEMBERED_CHANGES = 512

_CHANGED = "changed_tools"
_LONGEST_NAME = 256

Schemas = dict[tuple[str, str], bytes | None]
"""By namespace and name."""


class ToolSet:
    def __init__(self, definitions: list[ToolDefinition]) -> None:
        self._definitions = definitions

    def updated(self, definitions: list[ToolDefinition]) -> "ToolSet":
        """A later definition takes the place of one with its name."""
        return ToolSet(self._definitions + definitions)

    def version_of(self, key: tuple[str, str]) -> str:
        return digest_of(self.schemas[key] or b"").hex() if key in self.schemas else ""

    @cached_property
    def advice(self) -> list[lint.Advice]:
        """The commonest kind comes last, so that it crowds out no other."""
        return sorted(advice_on(self._definitions), key=lambda each: each.code == "unbounded_schema")[:MAX_ADVICE]

    @cached_property
    def namespaces_of_sets(self) -> set[str]:
        return {tool.members for tool in self._definitions if tool.members is not None}

    @cached_property
    def schemas(self) -> Schemas:
        """A call may leave its namespace out, and a preview tool's calls carry its plain name."""
        tools = self._definitions
        exact = {(tool.namespace, tool.name): exact_json.dumps(tool.schema) if tool.schema else None for tool in tools}
        return {("", name.removesuffix("_use_preview")): schema for (_, name), schema in exact.items()} | exact


class ToolSets:
    def __init__(self) -> None:
        self._kept: dict[bytes, ToolSet] = {}
        self._size = 0

    def of(self, request: RequestView) -> ToolSet:
        digests = request.prompt.tool_digests()
        if (known := self._kept.get(digests)) is None:
            size = sum(tool.size for tool in request.tools)
            if len(self._kept) >= MAX_KEPT_SETS or self._size + size > MAX_KEPT_BYTES:
                self._kept, self._size = {}, 0
            self._size += size
            known = self._kept[digests] = ToolSet(_defined_in(request.tools))
        return known

    def remember_changes(self, exchange: Exchange) -> None:
        """For a client that leaves its history with the provider, and so never repeats a tool's definition."""
        request = exchange.request
        if defined := _defined_in(request.system + exchange.unseen_messages):
            tools = self.of(request)
            changed = [key for key, new in ToolSet(defined).schemas.items() if (key, new) not in tools.schemas.items()]
            changes = dict.fromkeys([*_changed_before(exchange, tools), *changed])
            kept = [[*key, tools.version_of(key)] for key in changes if len("".join(key)) <= _LONGEST_NAME]
            exchange.remember(_CHANGED, kept[-MAX_REMEMBERED_CHANGES:] or None)

    def calls(self, exchange: Exchange, parts: list[Part]) -> list[Call]:
        """A reply's calls, each with what the request declared for it."""
        request = exchange.request
        tools, segments = self.of(request), request.system + request.messages
        declared = tools.schemas
        if changed := _defined_in([each for each in segments if each.role != "result"]):
            declared = tools.updated(changed).schemas
        if request.opaque or any((part.namespace, part.name) not in declared for part in parts):
            # A message can declare more tools, as a tool search does with those that it finds.
            later = ToolSet(_defined_in(segments))
            sets = tools.namespaces_of_sets | later.namespaces_of_sets
            members = {(part.namespace, part.name): None for part in parts if part.namespace in sets}
            stored = _changed_before(exchange, tools) if request.opaque else []
            declared = members | later.schemas | declared | {key: later.schemas.get(key) for key in stored}
        # The provider may hold tools that this request does not show.
        shows_none = request.is_partly_stored and not _defined_in(request.tools + segments)
        unknowable = shows_none or request.body.get("prompt") is not None
        return [
            Call(full_name(*key), part.final_text, part.free_form, key in declared or unknowable, declared.get(key))
            for part in parts
            for key in [(part.namespace, part.name)]
        ]


def _defined_in(segments: list[Segment]) -> list[ToolDefinition]:
    return [tool for each in segments for tool in each.content.definitions]


def _changed_before(exchange: Exchange, listed: ToolSet) -> list[tuple[str, str]]:
    """A tool that the client has since listed anew is as the list says."""
    changes = exchange.recall(_CHANGED) or ()
    return [
        (namespace, name) for namespace, name, then in changes if listed.version_of((namespace, name)) in (then, "")
    ]


def advice_on(definitions: list[ToolDefinition]) -> list[lint.Advice]:
    """Tools that the provider defines have neither a schema nor a description here, and need none."""
    own = [tool for tool in definitions if tool.schema is not None or tool.description]
    return lint.lint_tools([lint.ToolDefinition(tool.name, tool.description, tool.schema) for tool in own])
