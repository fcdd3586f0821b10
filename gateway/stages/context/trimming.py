"""Cuts new tool results down to size."""

import asyncio

from gateway.config.context import Trim
from gateway.dialects.segments import Result, Segment
from gateway.pipeline.exchange import Exchange
from gateway.stages.mask import masked
from gateway.stages.tool_results import ToolResults
from policies.context.sizes import BYTES_PER_TOKEN, size
from policies.context.trimming import EMPTY_RESULT, MIN_TOKENS, trim_result
from policies.tools.names import Names

_LARGE = 100_000  # characters, beyond which trimming would keep other requests waiting


async def trim_results(exchange: Exchange, settings: Trim) -> None:
    results, exempt = ToolResults(exchange), Names(settings.exempt)
    for message in exchange.unseen_messages:
        for result in message.results:
            if not result.text.strip():
                if not message.content.media and not message.content.definitions:
                    exchange.edits.replace(message, result.texts[0], EMPTY_RESULT)
            elif not exempt or results.name(result) not in exempt:
                await _trim(exchange, message, result, settings.max_tokens)


async def _trim(exchange: Exchange, message: Segment, result: Result, max_tokens: int) -> None:
    """The texts of one result share its budget: each short one leaves more for the longer."""
    texts = sorted((text for text in result.texts if text.value.strip()), key=lambda text: len(text.value))
    for index, text in enumerate(texts):
        whole, share = text.value, max(max_tokens // (len(texts) - index), MIN_TOKENS)
        kept = await asyncio.to_thread(trim_result, whole, share) if len(whole) > _LARGE else trim_result(whole, share)
        max_tokens -= size(kept) // BYTES_PER_TOKEN
        if kept != whole:
            hidden = await masked(exchange, kept, text.encoded)  # HTML may have kept a value from the mask stage
            exchange.edits.replace(message, text, hidden)
        if size(kept) < size(whole):
            exchange.flag("result_trimmed", text.path, size=size(whole), kept=size(kept))
