import asyncio
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from gateway.config.pii import Action
from gateway.config.policy import Policy
from gateway.config.root import Config
from gateway.dialects.handoffs import handed_over
from gateway.dialects.reply import Part
from gateway.dialects.segments import Segment
from gateway.dialects.view import RequestView
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.pipeline.stage import Stage, Watcher
from policies.pii import Scanner, Span, scan
from policies.pii.exemptions import KnownValues
from policies.pii.finder import Finder
from policies.pii.leak import LEAST_RUN, repeats_prompt
from policies.pii.masking import PLACEHOLDER
from policies.pii.rewriting import JsonPlace, Labels

if TYPE_CHECKING:
    from gateway.services import Services

MAX_KEPT_VALUES = 1000
"""How many exempt values are kept for a history that the provider holds."""

_ON_THE_LOOP = 32_768  # characters that may be read without a pause: a few milliseconds
_KEPT = "pii exempt"
_EXEMPT_CHANNELS = {"none": (), "user": ("system", "user"), "request": ("system", "user", "tool")}


class Rules:
    """A policy's settings, in the form that a reply needs."""

    def __init__(self, policy: Policy) -> None:
        self.settings = settings = policy.pii
        self.in_text, self.in_calls = settings.actions(), settings.actions(in_calls=True)
        # What the provider signed cannot be edited.
        self.in_signed: dict[str, Action] = {k: "flag" if a == "redact" else a for k, a in self.in_text.items()}
        self.finder = settings.finder([*self.in_text, *self.in_calls])
        self.exempt_channels = _EXEMPT_CHANNELS[settings.exempt]
        acts = any(map(_acts, (self.in_text, self.in_calls)))
        self.holds_all = settings.prompt_leak == "block" or (acts and self.finder.model is not None)

    def for_part(self, part: Part) -> dict[str, Action]:
        return self.in_calls if part.kind == "call" else self.in_signed if part.signed else self.in_text


class Scrub(Stage):
    """Finds personal data, secrets and the system prompt in a reply."""

    name = "scrub"

    def __init__(self, services: "Services", config: Config) -> None:
        super().__init__(services, config)
        self._rules = self.per_policy(Rules)

    def applies(self, policy: Policy) -> bool:
        return bool(policy.pii.actions() or policy.pii.actions(in_calls=True)) or policy.pii.prompt_leak != "off"

    def watch(self, exchange: Exchange, attempt: Attempt) -> Watcher:
        return Scrubber(exchange, attempt, self._rules[exchange.caller.policy])


class Scrubber(Watcher):
    """Follows a part piece by piece only if it is on its way out and may need an edit. Others are read once, whole."""

    def __init__(self, exchange: Exchange, attempt: Attempt, rules: Rules) -> None:
        self._exchange, self._attempt, self._rules = exchange, attempt, rules
        self.holds_all = rules.holds_all
        self._streaming = exchange.request.stream and not (rules.holds_all or exchange.observing or rules.finder.model)
        self._followed: dict[Part, tuple[Scanner, JsonPlace] | None] = {}
        self._flagged: set[tuple[str, str, Action]] = set()
        self._refusal: Refusal | None = None
        self._system_prompt: str | None = None

    def feed(self, part: Part, text: str) -> int:
        if part not in self._followed:
            follow = self._streaming and _acts(self._rules.for_part(part))
            self._followed[part] = (Scanner(self._rules.finder.patterns), self._place(part)) if follow else None
        if (followed := self._followed[part]) is None:
            return part.length
        scanner, place = followed
        place.append(text)
        if spans := scanner.feed(text):
            self._act(part, spans, place)
        return scanner.settled

    def close(self, part: Part) -> None:
        rules = self._rules
        if followed := self._followed.pop(part, None):
            self._act(part, followed[0].close(), followed[1])
        elif not rules.finder.model and rules.for_part(part):
            self._act_on_whole(part, scan(part.text, rules.finder.patterns))
        if part.kind == "text" and part.length >= LEAST_RUN and rules.settings.prompt_leak != "off":
            self._check_for_leak(part)

    async def finish(self) -> None:
        rules = self._rules
        for part in self._attempt.reply.parts if rules.finder.model else ():
            if rules.for_part(part):
                self._act_on_whole(part, await find_values(rules.finder, part.text))
        if self._refusal:
            self._exchange.refuse(self._refusal)
        if self._attempt.reply.stored_ids:
            await self._keep_exempt_values()

    async def _keep_exempt_values(self) -> None:
        """The next request may only name this reply, and show none of what the user has said."""
        exchange, rules = self._exchange, self._rules
        texts = _texts(exchange.new_messages, rules.exempt_channels) if rules.in_text or rules.in_calls else ()
        if values := [span.value for text in texts for span in await find_values(rules.finder, text)]:
            kept = dict.fromkeys([*(exchange.edits.recall(_KEPT) or ()), *values])
            exchange.edits.keep(_KEPT, list(kept)[-MAX_KEPT_VALUES:])

    def _act_on_whole(self, part: Part, spans: list[Span]) -> None:
        if spans:
            place = self._place(part)
            place.append(part.text)
            self._act(part, spans, place)

    def _act(self, part: Part, spans: list[Span], place: JsonPlace) -> None:
        actions = self._rules.for_part(part)
        for span in spans:
            if (action := actions.get(span.type)) is None or self._is_exempt(span):
                continue
            self._record(part, span.type, action)
            if action == "redact":
                part.replace(span.start, span.end, place.fit(span, self._labels.of(span)))
            elif action == "block":
                self._block(f"The reply held a value of type {span.type}", "Ask for an answer without such values.")

    def _is_exempt(self, span: Span) -> bool:
        rules = self._rules
        if rules.settings.mask and PLACEHOLDER.search(span.value):
            return True
        return not rules.finder.counts(span) or span in self._known

    def _record(self, part: Part, kind: str, action: Action) -> None:
        counts = self._exchange.details.setdefault(Scrub.name, {})
        counts[kind] = counts.get(kind, 0) + 1
        if (kind, part.kind, action) not in self._flagged:
            self._flagged.add((kind, part.kind, action))
            self._exchange.flag("pii", type=kind, part=part.kind, action=action)

    def _check_for_leak(self, part: Part) -> None:
        if self._system_prompt is None:
            self._system_prompt = _system_prompt(self._exchange.request)
        if self._system_prompt and repeats_prompt(part.text, self._system_prompt):
            action = self._rules.settings.prompt_leak
            self._exchange.flag("prompt_leak", action=action)
            if action == "block":
                self._block("The reply repeated the system prompt", "Ask for something else.")

    def _block(self, cause: str, advice: str) -> None:
        """A reply that is still in the gateway is read to its end first, so that its cost is exact."""
        self._refusal = self._refusal or Refusal("pii_blocked", f"{cause}, which this key's policy blocks. {advice}")
        if self._streaming:
            raise self._refusal

    def _place(self, part: Part) -> JsonPlace:
        return JsonPlace(is_json(self._exchange, part))

    @cached_property
    def _labels(self) -> Labels:
        return Labels()

    @cached_property
    def _known(self) -> KnownValues:
        request, channels = self._exchange.request, self._rules.exempt_channels
        kept = self._exchange.edits.recall(_KEPT) if request.opaque and channels else None
        return KnownValues(chain(_texts(request.system + request.messages, channels), kept or ()))


async def find_values(finder: Finder, text: str) -> list[Span]:
    if finder.model or len(text) > _ON_THE_LOOP:
        return await asyncio.to_thread(finder.find, text)
    return finder.find(text)


def is_json(exchange: Exchange, part: Part) -> bool:
    if part.kind == "call":
        return not part.free_form
    return exchange.request.output_schema is not None or exchange.policy.output.json_schema is not None


def _system_prompt(request: RequestView) -> str:
    segments = request.system + [message for message in request.messages if message.role == "system"]
    return "\n".join([text.value for segment in segments for text in segment.texts])


def _acts(actions: dict[str, Action]) -> bool:
    return "redact" in actions.values() or "block" in actions.values()


def _texts(segments: list[Segment], channels: tuple[str, ...]) -> Iterator[str]:
    for segment in segments:
        yield from (text.value for text in segment.texts if text.channel in channels)
    yield from (each.text for each in handed_over(segments) if each.channel in channels)
