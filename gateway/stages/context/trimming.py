"""Cuts new tool results down to size."""

import asyncio

from gateway.config.context import Trim
from gateway.dialects.segments import Result, Segment, Text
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
    if left_out := _in_the_middle(texts, max_tokens):
        for index in left_out:
            exchange.edits.replace(message, texts[index], _BLOCK_CUT)
        exchange.flag("result_trimmed", texts[left_out.start].path, blocks=len(texts), cut=len(left_out))
        del texts[left_out.start : left_out.stop]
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


def _in_the_middle(texts: list[Text], max_tokens: int) -> range:
    """The texts for which not even the least share is left, once those at both ends have theirs."""
    first, last, room = 0, len(texts), max_tokens * BYTES_PER_TOKEN
    while first < last:
        from_the_start = first <= len(texts) - last
        room -= min(size(texts[first if from_the_start else last - 1].value), MIN_TOKENS * BYTES_PER_TOKEN)
        if room < 0 and first:
            break
        first, last = (first + 1, last) if from_the_start else (first, last - 1)
    return range(first, last)
