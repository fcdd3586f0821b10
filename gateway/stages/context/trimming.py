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

_BLOCK_CUT = "[cut]"  # providers refuse an empty block
_LARGE = 100_000  # characters, beyond which trimming would keep other requests waiting


async def trim_results(exchange: Exchange, settings: Trim) -> None:
    results, exempt = ToolResults(exchange), Names(settings.exempt)
    for message in exchange.unseen_messages:
        for result in message.results:
            if not result.text.strip():
                if not (message.content.media or result.is_of_another_kind):
                    exchange.edits.replace(message, result.texts[0], EMPTY_RESULT)
            elif not exempt or results.name(result) not in exempt:
                await _trim(exchange, message, result, settings.max_tokens)


async def _trim(exchange: Exchange, message: Segment, result: Result, max_tokens: int) -> None:
    """The texts of one result share its budget: each short one leaves more for the longer."""
    texts = [text for text in result.texts if text.value.strip() and not text.is_label]
    most = max(1, max_tokens // MIN_TOKENS)
    if len(texts) > most and sum(size(text.value) for text in texts) > max_tokens * BYTES_PER_TOKEN:
        for text in texts[most:]:
            exchange.edits.replace(message, text, _BLOCK_CUT)
        exchange.flag("result_trimmed", texts[most].path, blocks=len(texts), kept=most)
        del texts[most:]
    texts.sort(key=lambda text: len(text.value))
    for index, text in enumerate(texts):
        whole, share = text.value, max(max_tokens // (len(texts) - index), MIN_TOKENS)
        kept = await asyncio.to_thread(trim_result, whole, share) if len(whole) > _LARGE else trim_result(whole, share)
        max_tokens -= size(kept) // BYTES_PER_TOKEN
        if kept != whole:
            hidden = await masked(exchange, kept, text.encoded)  # HTML may have kept a value from the mask stage
            exchange.edits.replace(message, text, hidden)
        if size(kept) < size(whole):
            exchange.flag("result_trimmed", text.path, size=size(whole), kept=size(kept))
