"""Compares a prompt with the fingerprint of the turn before it: the first place that differs, and why."""

from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

from cache_guard.causes import Cause, Diagnosis, Mutation, Status
from cache_guard.fingerprint import Fingerprint, Reading, Section, Trace, setting_name
from cache_guard.key_order import first_misplaced, order_of
from cache_guard.prompt import Path, Piece, strings, value_at
from cache_guard.traits import RECORD, WITHOUT_TIMESTAMPS, WITHOUT_VOLATILE
from cache_guard.volatile import encode, find_volatile


class _Change(NamedTuple):
    cause: Cause
    path: Path
    before: int
    """Bytes of the section before the changed piece."""
    within: int = 0
    """Bytes of that piece known to come before the change."""


class _History(Enum):
    GREW = auto()
    FORKED = auto()
    """Went back to an earlier point: a regenerated answer, or a question asked in other words."""
    COMPACTED = auto()
    EDITED = auto()
    DROPPED = auto()


def diagnose(reading: Reading, previous: Fingerprint, *, answered: bool = False, blockwise: bool = False) -> Diagnosis:
    """`answered`: the prompt is known to hold the reply to `previous`.

    `blockwise`: the cache keeps whole pieces, and its settings bear only on the messages, as Anthropic's does.
    """
    messages = reading.messages
    shared = messages.shared_with(previous.messages)
    history = _compare_history(messages, previous.messages, shared, answered)
    tools_change = _tools_change(reading.tools, previous.tools)
    system_change = _system_change(reading.system, previous.system)

    if not answered and _is_another_call(reading, previous, history, shared, system_change or tools_change):
        return Diagnosis(Status.NEW)

    def mutated(change: _Change, section_start: int) -> Diagnosis:
        kept = section_start + change.before + (0 if blockwise else change.within)
        lost = max(0, min(previous.size, reading.size) - kept)
        return Diagnosis(Status.MUTATED, kept, Mutation(change.cause, change.path, lost))

    if reading.model != previous.model:
        return mutated(_Change(Cause.MODEL, ("model",), 0), 0)
    if tools_change:
        return mutated(tools_change, 0)
    if history is _History.COMPACTED:  # some clients put the summary in the system prompt
        kept = reading.tools.size if system_change else reading.head_size + messages.size_before(shared)
        return Diagnosis(Status.COMPACTED, kept)
    if system_change:
        return mutated(system_change, reading.tools.size)
    if change := _settings_change(reading, previous):
        return mutated(change, reading.head_size if blockwise else 0)
    change = _key_order_change(messages, previous.messages, shared)
    if not change and history is _History.DROPPED:
        change = _Change(Cause.HISTORY_DROPPED, messages.pieces[shared].path, messages.size_before(shared))
    if not change and history is _History.EDITED:
        change = _edit(messages, previous.messages, shared, Cause.HISTORY_EDIT)
    if change:
        return mutated(change, reading.head_size)
    kept = previous.size if history is _History.GREW else reading.head_size + messages.size_before(shared)
    return Diagnosis(Status.APPEND, kept)


def _is_another_call(
    reading: Reading, previous: Fingerprint, history: _History, shared: int, head_change: _Change | None
) -> bool:
    """Sub-agents and one-shot calls may come under one name with the turn before, without continuing it."""
    traits = reading.messages.traits
    rewritten = head_change is not None and head_change.cause in (Cause.SYSTEM_EDIT, Cause.TOOL_SET)
    if shared:  # several agents may be given one task
        return rewritten and all(each.authored for each in traits) and len(traits) <= previous.messages.length
    if history is _History.FORKED:
        return True
    another_agent = rewritten or reading.model != previous.model
    in_common = set(previous.messages.record_list()).intersection(each.record for each in traits)
    return another_agent and not in_common


def _compare_history(now: Section, then: Trace, shared: int, answered: bool) -> _History:
    length = len(now.traits)
    if shared == then.length:
        return _History.GREW
    if shared == length:
        return _History.FORKED
    records = [each.record for each in now.traits[shared:]]
    replaced = then.record_list()[shared:]
    if replaced and volatile_cause(replaced[0], records[0]) and (answered or length > shared + 1):
        return _History.EDITED
    last = then.last_record()
    if last in records and (answered or length > shared + 1):
        if length > then.length - 1 >= shared and records[then.length - 1 - shared] == last:
            return _History.DROPPED if records[0] in replaced and length == then.length else _History.EDITED
        removed = then.length - 1 - shared - records.index(last)
        if records[0] in replaced and removed > 0:
            return _History.DROPPED
        return _History.COMPACTED if removed >= 2 else _History.EDITED
    if length > then.length:
        return _History.EDITED
    if answered and length == then.length:
        return _History.DROPPED
    went_back = not answered and shared > length - shared
    return _History.FORKED if went_back or length == then.length else _History.COMPACTED


def volatile_cause(then: str, now: str) -> Cause | None:
    """Why two records differ, if it is only in volatile values."""
    if then[WITHOUT_VOLATILE] != now[WITHOUT_VOLATILE]:
        return None
    return Cause.TIMESTAMP if then[WITHOUT_TIMESTAMPS] == now[WITHOUT_TIMESTAMPS] else Cause.RANDOM_ID


def _tools_change(now: Section, then: Trace) -> _Change | None:
    shared = now.shared_with(then)
    if change := _key_order_change(now, then, shared):
        return change
    if shared == then.length == len(now.traits):
        return None
    if Counter(each.record for each in now.traits) == Counter(then.record_list()):
        return _Change(Cause.TOOL_ORDER, now.pieces[shared].path, now.size_before(shared))
    if shared == len(now.traits):
        return _Change(Cause.TOOL_SET, now.pieces[-1].path[:-1] if shared else ("tools",), now.size)
    change = _edit(now, then, shared, Cause.TOOL_SET)
    return change._replace(path=now.pieces[shared].path) if change.cause is Cause.TOOL_SET else change


def _system_change(now: Section, then: Trace) -> _Change | None:
    shared = now.shared_with(then)
    if change := _key_order_change(now, then, shared):
        return change
    if shared == then.length == len(now.traits):
        return None
    if shared == len(now.traits):
        return _Change(Cause.SYSTEM_EDIT, now.pieces[-1].path[:1] if shared else ("system",), now.size)
    return _edit(now, then, shared, Cause.SYSTEM_EDIT)


def _settings_change(reading: Reading, previous: Fingerprint) -> _Change | None:
    now = reading.settings
    if not now.pieces and not previous.settings:
        return None
    missing = dict(previous.settings)
    for index, setting in enumerate(now.pieces):
        record, order = missing.pop(setting_name(setting), ("", ""))
        if record != now.traits[index].record:
            return _Change(Cause.PARAMS, setting.path, 0)
        if order != now.order_list[index]:
            return _Change(Cause.KEY_ORDER, _misplaced_keys(now, index, order), 0)
    return _Change(Cause.PARAMS, tuple(next(iter(missing)).split(".")), 0) if missing else None


def _key_order_change(now: Section, then: Trace, shared: int) -> _Change | None:
    if now.orders.startswith(then.orders):
        return None
    for index, order in enumerate(then.order_list()[:shared]):
        if order != now.order_list[index] and len(order) == len(now.order_list[index]):
            return _Change(Cause.KEY_ORDER, _misplaced_keys(now, index, order), now.size_before(index))
    return None


def _misplaced_keys(section: Section, index: int, order: str) -> Path:
    piece = section.pieces[index]
    for path in section.traits[index].ordered:
        structure = value_at(piece.value, path)
        actual = order_of(structure)
        if not order.startswith(actual):
            return piece.path + path + first_misplaced(structure, order[: len(actual)])
        order = order[len(actual) :]
    return piece.path


def _edit(now: Section, then: Trace, index: int, otherwise: Cause) -> _Change:
    record = then.records[index * RECORD : (index + 1) * RECORD]
    cause = volatile_cause(record, now.traits[index].record) or otherwise
    path, within = locate(now.pieces[index], cause)
    return _Change(cause, path, now.size_before(index), min(within, now.traits[index].size))


def locate(piece: Piece, cause: Cause) -> tuple[Path, int]:
    """The narrowest path that is sure to hold a change, and how many bytes of the piece come before it."""
    texts = list(strings(piece.value, piece.path))
    if cause in (Cause.TIMESTAMP, Cause.RANDOM_ID):
        suspects = []
        offset = 0
        for path, text in texts:
            encoded = encode(text)
            starts = [v.start for v in find_volatile(encoded) if v.is_timestamp == (cause is Cause.TIMESTAMP)]
            if starts:
                suspects.append((path, offset + starts[0]))
            offset += len(encoded)
        if suspects:
            return suspects[0] if len(suspects) == 1 else (piece.path, suspects[0][1])
    return (texts[0][0] if len(texts) == 1 else piece.path), 0
