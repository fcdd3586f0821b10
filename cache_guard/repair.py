"""Puts tools and keys back in the order first seen. Nothing is ever sorted: property order steers generation."""

from collections import defaultdict
from typing import Any, NamedTuple

from cache_guard.fingerprint import Fingerprint, Reading, Section, Trace, setting_name
from cache_guard.key_order import arrange, order_of
from cache_guard.prompt import MARKERS, Path, PlainPiece, replaced, value_at

Edits = dict[Path, Any]
"""New values for whole pieces, by their paths."""


class Repair(NamedTuple):
    reading: Reading
    """The prompt as it is once the edits are made."""
    edits: Edits


def repair(reading: Reading, previous: Fingerprint) -> Repair:
    """Arranges a turn like the one before it."""
    edits: Edits = {}
    tools = _repair_tools(reading.tools, previous.tools, edits, keys=True)
    system = _repair_history(reading.system, previous.system, edits)
    messages = _repair_history(reading.messages, previous.messages, edits)
    settings = _repair_settings(reading.settings, previous.settings, edits)
    return Repair(Reading(reading.model, tools, system, messages, settings) if edits else reading, edits)


def repair_tools(reading: Reading, first_seen: Trace, *, keys: bool) -> Repair:
    """Arranges a conversation's first tools like another conversation's; their properties too, if `keys`."""
    edits: Edits = {}
    tools = _repair_tools(reading.tools, first_seen, edits, keys=keys)
    return Repair(Reading(reading.model, tools, reading.system, reading.messages, reading.settings), edits)


def _repair_tools(tools: Section, earlier: Trace, edits: Edits, *, keys: bool) -> Section:
    if tools.records != earlier.records:
        tools = _restore_places(tools, earlier, edits)
    if not keys or tools.orders == earlier.orders:
        return tools
    known = dict(zip(earlier.record_list(), earlier.order_list(), strict=False))
    return _restore_keys(tools, [known.get(each.record) for each in tools.traits], edits)


def _restore_places(tools: Section, earlier: Trace, edits: Edits) -> Section:
    """Known tools trade places with others of their kind; new ones stay where the client put them."""
    rank = {record: index for index, record in enumerate(earlier.record_list())}
    holders = {tool.path[:-2] for tool in tools.pieces}
    lists = defaultdict(list)
    for index, (tool, traits) in enumerate(zip(tools.pieces, tools.traits, strict=True)):
        if traits.record in rank and tool.path not in holders:
            lists[tuple(step for step in tool.path if isinstance(step, str))].append(index)
    pieces, all_traits, orders = list(tools.pieces), list(tools.traits), list(tools.order_list)
    for places in lists.values():
        sources = sorted(places, key=lambda index: rank[tools.traits[index].record])
        for place, source in zip(places, sources, strict=True):
            if place != source:
                here, moved = tools.pieces[place], tools.pieces[source]
                edits[here.path] = value = _with_markers_of(here.value, moved.value)
                pieces[place] = PlainPiece(here.path, value, moved.digest)
                all_traits[place], orders[place] = tools.traits[source], tools.order_list[source]
    return Section.of(pieces, all_traits, orders)


def _with_markers_of(here: Any, moved: Any) -> Any:
    """A marker means "cache up to here", so it stays with the place and not with the tool."""
    if not (isinstance(here, dict) and isinstance(moved, dict)):
        return moved
    unmarked = {key: value for key, value in moved.items() if key not in MARKERS}
    return unmarked | {key: value for key, value in here.items() if key in MARKERS}


def _repair_history(section: Section, earlier: Trace, edits: Edits) -> Section:
    if section.orders.startswith(earlier.orders):
        return section
    return _restore_keys(section, [*earlier.order_list()[: section.shared_with(earlier)]], edits)


def _repair_settings(settings: Section, earlier: dict[str, tuple[str, str]], edits: Edits) -> Section:
    if not settings.orders.strip():
        return settings
    wanted = []
    for setting, traits in zip(settings.pieces, settings.traits, strict=True):
        record, order = earlier.get(setting_name(setting), ("", ""))
        wanted.append(order if record == traits.record else None)
    return _restore_keys(settings, wanted, edits)


def _restore_keys(section: Section, wanted: list[str | None], edits: Edits) -> Section:
    pieces, orders = list(section.pieces), list(section.order_list)
    for index, order in enumerate(wanted):
        if order is None or order == orders[index] or len(order) != len(orders[index]) or section.traits[index].sealed:
            continue
        piece = pieces[index]
        value, rest = piece.value, order
        for path in section.traits[index].ordered:
            structure = value_at(value, path)
            length = len(order_of(structure))
            value, rest = replaced(value, path, arrange(structure, rest[:length])), rest[length:]
        edits[piece.path] = value
        pieces[index], orders[index] = PlainPiece(piece.path, value, piece.digest), order
    return Section.of(pieces, section.traits, orders)
