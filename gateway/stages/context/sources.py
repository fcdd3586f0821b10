"""Asks the operator's endpoints for context, once for each task."""

import asyncio
import json
from typing import TYPE_CHECKING, Any

from budgets.patience import patient_timeout
from gateway.config.context import Context, Source
from gateway.dialects.clients import is_from_the_user
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.stages.mask import masked
from gateway.stages.tool_results import CALL_COUNT, as_sent
from policies.context.sizes import BYTES_PER_TOKEN, head
from policies.context.sources import Passage, fit_passages

if TYPE_CHECKING:
    from policies.injection import Detector

MAX_ANSWER_BYTES = 2**20
MAX_QUERY_BYTES = 32_000
_ASKED_FOR = "sources_asked_for"


async def add_sources(exchange: Exchange, settings: Context, detector: "Detector") -> None:
    """The note follows the user's message and stays there, so everything before it keeps its place in the cache."""
    identity, caller, request = exchange.identity, exchange.caller, exchange.request
    asked = next(filter(is_from_the_user, reversed(exchange.new_messages)), None)
    if asked is None or not _opens_a_task(exchange) or identity.agent or exchange.observing:
        return
    query = "\n".join(as_sent(request, text) for text in asked.texts if text.channel == "user")
    exchange.remember(_ASKED_FOR, request.prompt.history_name())
    question = {
        "query": head(query, MAX_QUERY_BYTES),
        "run": identity.run,
        "conversation": identity.conversation,
        "key": caller.key,
        "user": caller.user,
        "attributes": caller.attributes,
    }
    with exchange.client:
        answers = await asyncio.gather(*(_fetch(source, question) for source in settings.sources.values()))
    passages = []
    for (name, source), (text, failure) in zip(settings.sources.items(), answers, strict=True):
        if failure:
            exchange.flag("context_source_failed", source=name, cause=failure)
            if source.required:
                raise Refusal("upstream_error", f"The context source `{name}` {failure}. Try again.")
            continue
        # Masked before any cut, which could leave half a value that nothing would know.
        text = head(await masked(exchange, text), settings.source_tokens * BYTES_PER_TOKEN)
        if text.strip() and (verdict := await asyncio.to_thread(detector.inspect, text, "tool")).flagged:
            exchange.flag(
                "injection", source=name, channel="tool", score=round(verdict.score, 3), action=source.injection
            )
            if source.injection == "withhold":
                continue
        passages.append(Passage(name, text, source.priority, source.max_tokens))
    if note := fit_passages(passages, settings.source_tokens):
        exchange.edits.insert_after(asked, [request.note(note)])
        exchange.details.setdefault("context", {})["source_tokens"] = len(note.encode()) // BYTES_PER_TOKEN


def _opens_a_task(exchange: Exchange) -> bool:
    """In a named run a guardrail may come first. Once tools are at work, a call that stands alone is their helper."""
    identity, previous = exchange.identity, exchange.identity.previous
    if exchange.recall(_ASKED_FOR) == exchange.request.prompt.history_name():  # the same step again
        return True
    if not (previous and identity.stands_alone):
        return identity.starts_run
    user = exchange.caller.user
    return bool(user and previous.is_of_another_user_than(user)) or not exchange.recall(CALL_COUNT)


async def _fetch(source: Source, question: dict[str, Any]) -> tuple[str, str]:
    """The source's text, or what went wrong."""
    import aiohttp  # slow to import, and few gateways have sources

    headers = {"content-type": "application/json"}
    headers |= {name.lower(): value.get_secret_value() for name, value in source.headers.items()}
    body, data = bytearray(), json.dumps(question, default=str)
    try:
        async with (
            patient_timeout(source.timeout_seconds),
            aiohttp.request("POST", str(source.url), data=data, headers=headers, allow_redirects=False) as response,
        ):
            if response.status >= 300:
                return "", f"answered with status {response.status}"
            async for chunk in response.content.iter_chunked(2**16):
                body += chunk
                if len(body) > MAX_ANSWER_BYTES:
                    return "", f"sent more than the limit of {MAX_ANSWER_BYTES} bytes"
        text = body.decode(response.charset or "utf-8", errors="replace").removeprefix("\ufeff")
        return (_text_in(json.loads(text)) if text and "json" in response.content_type else text), ""
    except TimeoutError:
        return "", f"did not answer within {source.timeout_seconds:g} s"
    except aiohttp.ClientError:
        return "", "could not be reached"
    except (ValueError, LookupError, RecursionError):
        return "", "sent an answer that cannot be read"


def _text_in(answer: Any) -> str:
    if isinstance(answer, dict) and "text" in answer:
        answer = answer["text"]
    return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False) if answer else ""
