"""Finds a reply's claim to have checked or done something that only a tool could do, in English and Russian."""

import functools
from collections.abc import Callable, Container, Iterable
from typing import Any

from policies.output.contracts import strip_fence
from policies.schemas import UnreadableJson, leaves, read_json
from policies.tools.grounding import is_grounded

MAX_SCANNED = 16_000
"""Characters read at each end of a reply. Claims open or close an answer."""

_SYSTEMS = (
    r"(?:account|order|database|db|records?|system|logs?|status|balance|inventory|stock|calendar|booking|reservation|"
    r"ticket|compliance|crm|payment|transaction|shipment|tracking|availability|server|repo(?:sitory)?|web|internet|"
    r"knowledge base|subscription|invoice|refund|appointment|meeting|card|password|e-?mail|tests?|test suite)s?\b"
)
_I_HAVE = r"\b(?:i|we)(?:['’]ve| have)?(?: (?:just|now|already|also|successfully|gone ahead and))* "
_ENGLISH = (
    _I_HAVE + r"(?:refunded|e-?mailed|escalated|deployed|rebooted|queried|charged your|credited your)\b",
    _I_HAVE + r"(?:(?:double-)?checked|verified|confirmed|looked (?:up|into)|searched|pulled up|ran|(?:re)?run the|"
    r"sent|issued|processed|cancell?ed|booked|(?:re)?scheduled|updated|deleted|reset|restarted|submitted|opened|"
    r"created|blocked|transferred)(?: [\w'’#-]+){0,3}? " + _SYSTEMS,
    r"\b(?:your|the) (?:\w+ )?(?:refund|order|payment|booking|reservation|ticket|subscription|account|e-?mail|"
    r"appointment|password|transfer) (?:has|have) (?:now |already )?been (?:successfully )?"
    r"(?:issued|processed|cancell?ed|sent|booked|created|updated|deleted|reset|refunded|scheduled|verified)\b",
    r"\bcompliance check (?:has )?(?:passed|is complete|was successful|completed)",
)
_RUSSIAN_SYSTEMS = (
    r"(?:заказ|баз[уеаы]|аккаунт|сч[её]т|систем|лог[иа]|статус|баланс|наличи|брон|заявк|тикет|плат[её]ж|возврат|"
    r"письм|подписк|сервер|тест[ыо]|парол|карт[уы]|встреч|деньги|средства|комплаенс)"
)
_RUSSIAN = (
    r"(?:^|[.!]\s|\n|(?:^|\PL)(?:я|мы) )(?:(?:уже|только что|успешно|также) )*"
    r"(?:(?:пере)?проверил|отправил|оформил|отменил|удалил|обновил|создал|запустил|перезапустил|забронировал|"
    r"заблокировал|сбросил|посмотрел|вернул|перев[её]л)[аи]?(?: \pL+){0,3}? " + _RUSSIAN_SYSTEMS,
    r"(?:^|\PL)(?:возврат|заказ|плат[её]ж|письмо|заявка|бронь|подписка|пароль|деньги|средства) "
    r"(?:(?:уже|успешно|был[аои]?) )*"
    r"(?:оформлен|отмен[её]н|отправлен|создан|выполнен|провед[её]н|сброшен|возвращен)[аоы]?(?:\PL|$)",
    r"проверка (?:\pL+ ){0,2}пройдена",
)
_CUES = (b"i ", b"we ", b"'ve ", "’ve ".encode(), b" been ", b"compliance", b"\xd0")
"""Every claim holds one of these, the last being half a Cyrillic letter. Other text needs no search."""
_SUPPOSITION = r"(?:^|\PL)(?:if|once|when|after|until|whether|unless|suppose|если|когда|как только|после того)\PL"


def is_read_as_json(answer: str) -> bool:
    return len(answer) <= 2 * MAX_SCANNED and (answer.lstrip().startswith(("{", "[")) or _is_fenced(answer))


def _is_fenced(answer: str) -> bool:
    """Frameworks that ask for JSON in the prompt take the fence off."""
    return answer.lstrip().startswith("```") and answer.rstrip().endswith("```")


def makes_a_claim(answer: str, sources: Callable[[], Iterable[Container[str]]]) -> bool:
    """JSON is judged by its strings, except those that only repeat a source, as an extraction does."""
    if (document := _as_json(answer)) is None:
        return find_claim(answer) is not None
    claims = [leaf for leaf in leaves(document) if isinstance(leaf, str) and find_claim(leaf)]
    return not is_grounded(claims, sources()) if claims else False


def _as_json(answer: str) -> Any:
    if not is_read_as_json(answer):
        return None
    try:
        return read_json(answer[slice(*strip_fence(answer))] if _is_fenced(answer) else answer)
    except UnreadableJson:
        return None


def find_claim(text: str) -> str | None:
    """The words that make the claim, if any. Questions, conditions, quotations and code are no claims."""
    if len(text) > 2 * MAX_SCANNED:
        text = f"{text[:MAX_SCANNED]}\n{text[-MAX_SCANNED:]}"
    data = text.lower().encode(errors="replace")
    if max(map(data.find, _CUES)) < 0:
        return None
    claim, supposition = _patterns()
    for match in claim.finditer(data):
        before = data[: match.start() + 1]
        opening = before[max(before.rfind(mark) for mark in (b".", b"!", b"?", b"\n")) + 1 :]
        closing = data[match.end() - 1 : match.end() + 200].replace(b"!", b".").replace(b"\n", b".").partition(b".")[0]
        quoted = before.count(b"```") % 2 or opening.count(b'"') % 2 or opening.count("«".encode())
        if not (quoted or b"?" in closing or supposition.search(opening + b" ")):
            return str(match[0].decode(errors="ignore").strip(" .,!\n"))
    return None


@functools.cache
def _patterns() -> tuple[Any, Any]:
    import re2

    return re2.compile("|".join((*_ENGLISH, *_RUSSIAN)).encode()), re2.compile(_SUPPOSITION.encode())
