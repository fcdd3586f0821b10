"""Values that only their label gives away: "password is ...", `API_KEY=...`, "passport no. ..."."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from policies.pii import values
from policies.pii.keys import MAX_TOKEN
from policies.pii.spans import END, LETTERS, WORD, Detector, Hit, undecided, word_set


class Candidate(NamedTuple):
    value: str
    quoted: bool
    link: str  # what joins it to the label: "=", ":", a word such as "is", or nothing
    label: str  # as written, with the words before it
    after: str  # the next character


def _is_password(found: Candidate) -> bool:
    value = found.value
    if not 4 <= len(value) <= 128 or values.is_stand_in(value):
        return False
    if found.quoted and found.link:
        words = value.split()
        is_message = len(words) > 1 and (value[0].isupper() or any(map(values.is_ordinary_word, words)))
        return not is_message and not (value.isalpha() and values.is_ordinary_word(value)) and not _NAME.match(value)
    in_environment = found.link == "=" and found.label[-3:].isupper()
    if " " in value or (values.is_code(value) and not (in_environment and value.replace("-", "").isalpha())):
        return False
    if values.mixes_characters(value):
        return bool(found.link) or len(value) >= 6
    if not value.isalpha() or len(value) < 6 or values.is_ordinary_word(value):
        return False
    # A plain word counts only where nothing else could be meant.
    ends_line = found.after in ("\n", "\r", "\x85", END)
    if found.link == "is":
        return bool(_OWNED.search(found.label)) and (ends_line or found.after in ".,!")
    return in_environment or (found.link == ":" and ends_line and value.islower() and value.isascii())


def _is_assigned_password(found: Candidate) -> bool:
    is_setting = found.link == "=" and found.label.endswith(("_PASS", "_PW"))
    return found.link in ("=", ":") and (is_setting or values.mixes_characters(found.value)) and _is_password(found)


def _is_sql_password(found: Candidate) -> bool:
    return found.quoted and found.label.endswith("IDENTIFIED") and _is_password(found._replace(link="="))


def _is_assigned_token(found: Candidate) -> bool:
    return found.link in ("=", ":") and _is_token(found._replace(label="token"))


def _stands_alone(kind: "Kind") -> "Kind":
    """For a label that is only part of a name, or is no more than next to the value."""

    def accepts(found: Candidate) -> bool:
        value = found.value
        is_plain = values.is_strong_password(value) if kind.stands_out else len(value) >= 16 and _LETTER.search(value)
        return bool(is_plain) and found.link in ("=", ":") and kind.accepts(found)

    return Kind(kind.type, kind.bare, accepts)


def _is_pin(found: Candidate) -> bool:
    return found.value.isdigit() and (4 if "pin" in found.label.lower() else 3) <= len(found.value) <= 8


def _is_token(found: Candidate) -> bool:
    value = found.value
    if len(value) < 8 or " " in value or values.is_stand_in(value) or _NOT_A_CREDENTIAL.search(found.label):
        return False
    if values.is_code(value) or value.startswith(("0x", "pk_", "ssh-")):
        return False
    if _CREDENTIAL.search(found.label):
        has_both = any(map(str.isdigit, value)) and not value.isdigit()
        return (has_both and (bool(found.link) or len(value) >= 12)) or values.looks_random(value)
    if found.label.lower().endswith(("token", "токен")):
        return len(value) >= 12 and values.looks_random(value)
    return len(value) >= 20 and value.isalnum() and not value.islower() and values.looks_random(value)


def _is_document(found: Candidate) -> bool:
    if found.label.lower().endswith(("license", "licence")) and "driv" not in found.label.lower():
        return False
    return bool(_DOCUMENT.fullmatch(found.value)) and sum(map(str.isdigit, found.value)) >= 5


class Kind(NamedTuple):
    type: str
    bare: re.Pattern[str]  # how far a value without quotes reaches
    accepts: Callable[[Candidate], bool]
    stands_out: Callable[[str], bool] | None = None  # what counts anywhere in the rest of the phrase


_ANY = re.compile(rf"[^\s\"＂`{END}\u3000-\u9fff\uff01\uff0c]{{0,130}}")
_PLAIN = re.compile(rf"[{WORD}.~+/$-]{{0,{MAX_TOKEN}}}={{0,2}}")
_PASSWORD = Kind("SECRET", _ANY, _is_password, values.is_strong_password)
_ASSIGNED_PASSWORD = Kind("SECRET", _ANY, _is_assigned_password)
_KINDS = {
    word: kind
    for kind, words in (
        (_PASSWORD, "password passwd passphrase passcode passwort kennwort wachtwoord lösenord contraseña senha"),
        (_PASSWORD, "passe пароль пароля паролем"),
        (Kind("SECRET", _ANY, _is_assigned_password, values.is_strong_password), "credential"),
        (_ASSIGNED_PASSWORD, "pass pwd pw"),
        (Kind("SECRET", _ANY, _is_sql_password), "identified"),
        (Kind("SECRET", _PLAIN, _is_assigned_token), "auth"),
        (Kind("SECRET", _PLAIN, _is_pin), "pin cvv cvc otp code пин"),
        (Kind("SECRET", _PLAIN, _is_token), "secret token key bearer authorization токен ключ"),
        (Kind("GOV_ID", _PLAIN, _is_document), "passport license licence"),
    )
    for word in words.split()
}
_LABEL = re.compile("|".join(sorted(_KINDS, key=len, reverse=True)))
_STEMS = [word for word in _KINDS if not _LABEL.match(word[:-1])]
_WHOLE_WORDS = frozenset({"pass", "passe", "pw", "pin", "otp", "пин", "ключ"})
_REST_OF_NAME = re.compile(rf"[{WORD}-]{{0,24}}")
_SAME_MEANING = re.compile(
    rf"(?>(?:s(?![{WORD}-])|[_-]?(?:value|code|код|base|number|no|prod|dev|live|confirmation|[0-9])){{0,24}})"
)
# "code" is a common word, and names a secret only after a few others.
_OF_A_SECRET_CODE = "|".join(
    f"(?<={word})|(?<={word}[ _-])" for word in ("security", "verification", "access", "one-time", "2fa")
)
_WHOLE_LABEL = re.compile(
    rf"(?:(?!code)|{_OF_A_SECRET_CODE})(?>{_LABEL.pattern})"
    rf"(?={_SAME_MEANING.pattern}(?![{WORD}-])|_|[{WORD}-]{{0,24}}\Z)"
)
_CREDENTIAL = re.compile(
    r"(?i)(?:secret|bearer|authorization|(?:api|access|auth|private|secret|account|app|client|master|license|signing|"
    r"encryption|subscription|refresh|session|bot)[\W_]?(?:key|token|ключ))\Z"
)
_NOT_A_CREDENTIAL = re.compile(
    r"(?i)(?:public|pub|page|next|cursor|continuation|sync|idempotency|cache|primary|foreign|partition|object|site|"
    r"publishable)[\W_]?(?:key|token)\Z"
)
_OWNED = re.compile(r"(?i)\b(?:my|our|his|her|their|мой|admin|root|wi-?fi) (?:\w+ )?\w+\Z")
_NAME = re.compile(r"[A-Z]+(?:_[A-Z]+)+\Z")
_DOCUMENT = re.compile(r"[A-Z0-9][A-Z0-9-]{5,19}")

# What stands between a label and its value in XML and in HTML tables, up to the last ">".
_OPENS_TAG = re.compile(r"<[\w:-]+\Z")
_CLOSES_TAG = re.compile(r"</[\w:-]+\Z")
_MARKUP_IN_VIEW = re.compile(rf"[^>{END}]{{0,64}}(?:>\s{{0,24}}(?:<[^>{END}]{{0,64}}>?)?)?")
_MARKUP = re.compile(r"(?:(?: [\w:-]+=[\"＂'][^<>\"＂']*[\"＂'])+|</(?:t[dh]|dt)>\s*<[td]d[^<>]*)(?=>)")

# `name="ApiKey" value=...`, a YAML list's `value:` on the next line, and `setPassword("...")`.
_BESIDE_IN_VIEW = re.compile(r"[(\"＂']?,?\s{0,40}[\"＂']?(?:v(?:a(?:l(?:ue?)?)?)?[\"＂']?)?")
_VALUE_FIELD = re.compile(r"[\"＂']?,?\s{1,40}[\"＂']?value(?=[\"＂']?[:=])")
_ARGUMENT = re.compile(r"(?:\(|[\"＂'], ?)(?=[\"＂'])")
_ABOUT_A_SECRET = re.compile(
    r"_(?:ids?|name|file|path|dir|url|uri|type|arn|ref|digest|fingerprint|sha|md5|hash|pub|public|prefix|version)(?![a-z])"
)

_GAP = re.compile(
    r"(?P<closed>[\"＂'`]\]?(?= ?[:=])|\*\*|\)|,(?= ))?[ \t]{0,24}"
    r"(?:(?P<sign>:=|=>|=(?!=)|:(?!:)|：|(?<![ \t])>(?!=)|[|—–-](?= ))(?:\*\*(?=\s))?(?:[ \t]{0,24}|[\n\x85]))?"
)
_QUOTES = {'"': '"', "＂": "＂", "'": "'", "`": "`", "“": "”", "‘": "’", "«": "»", "**": "*"}
_QUOTED = {
    opening: re.compile(rf"[^\"\n\x85{END}{closing}]{{0,{MAX_TOKEN if opening in '＂' + chr(34) else 256}}}")
    for opening, closing in _QUOTES.items()
}
_GAP_IN_VIEW = re.compile(r"[\"＂'`\]*), \t:=>|—–-]{0,56}")
_JSON_NUMBER = re.compile(r"[0-9]+(?=[\s,}\]])")
_NEXT_FIELD = re.compile(r"(?:[;&][\w ]{2,}(?:=|\Z)|</|'[,;)}\]]|,\w+=).*")
_AFTER_STRING = re.compile(r"\s*[,:}\]]")
_LINKS = word_set("is was to be as ist lautet est es è är это")
_FILLERS = word_set(
    """has been will set reset changed now still currently number no no. nr code str string basic
    token api код доступа карты на de value provided like by"""
)
_OWNERS = word_set("for of on für pour para для от к")
_MAX_WORDS = 7
_LETTER = re.compile(f"[{LETTERS}]")


def _labels(stems: list[str], lower: str, start: int) -> Iterator[re.Match[str]]:
    for stem in stems:
        at = lower.find(stem, start)
        while at >= 0:
            if label := _WHOLE_LABEL.match(lower, at):
                yield label
            at = lower.find(stem, at + 1)


def _read(text: str, lower: str, anchor: re.Match[str]) -> Hit | None:
    at = anchor.start()
    name = _REST_OF_NAME.match(lower, anchor.end())
    assert name
    if name.end() >= len(text):
        return undecided(at)
    kind = _KINDS[anchor[0]]
    if not _SAME_MEANING.fullmatch(name[0]):
        if not name[0].startswith("_") or _ABOUT_A_SECRET.search(name[0]):
            return None
        kind = _stands_alone(kind)
    if anchor[0] in _WHOLE_WORDS and (
        name[0] == "s" or (at and _LETTER.match(text, at - 1) and not text[at : at + 2].istitle())
    ):
        return None
    label, position = text[max(0, at - 24) : anchor.end()], name.end()
    if text[position] == ">" and _CLOSES_TAG.search(label):
        return None
    if text[position] == "<" or (text[position] == " " and _OPENS_TAG.search(label)):
        view = _MARKUP_IN_VIEW.match(text, position)
        assert view
        if view.end() >= len(text):
            return undecided(at)
        if markup := _MARKUP.match(view[0]):
            position += markup.end()
    elif text[position] in "(\"＂'\n\x85":
        view = _BESIDE_IN_VIEW.match(text, position)
        assert view
        if view.end() >= len(text):
            return undecided(at)
        if beside := _VALUE_FIELD.match(text, position):
            position = beside.end()
        elif beside := _ARGUMENT.match(text, position):
            is_setting = label.endswith("_PASSWORD")
            kind = _ASSIGNED_PASSWORD if is_setting else _stands_alone(kind)
            return _find_value(text, at, beside.end(), kind, label, link="=")
    return _find_value(text, at, position, kind, label)


def _find_value(text: str, at: int, position: int, kind: Kind, label: str, link: str = "") -> Hit | None:
    """Walks from the label over words such as "for the admin is" to the first thing that could be the value."""
    names_owner = strayed = False
    for _ in range(_MAX_WORDS):
        view, gap = _GAP_IN_VIEW.match(text, position), _GAP.match(text, position)
        assert view and gap
        if view.end() >= len(text):
            return undecided(at)
        start = gap.end()
        if start == position and not (link and text[start] in _QUOTES):
            return None
        if sign := gap["sign"]:
            link, names_owner = "=" if "=" in sign else ":", False
            if sign == ":" and text[start - 1] == ":" and text[start] in "\n\x85":
                start += 1
        strayed = strayed or (gap["closed"] == "," and kind.stands_out is not None)
        opening = "**" if text.startswith("**", start) else text[start : start + 1]
        quoted = opening in _QUOTES
        start += len(opening) if quoted else 0
        run = (_QUOTED[opening] if quoted else kind.bare).match(text, start)
        assert run
        if run.end() >= len(text):
            return undecided(at)
        value = run[0]
        if quoted:
            # That quote may have closed a JSON string and not opened one.
            if text[run.end()] != _QUOTES[opening] or _AFTER_STRING.match(value):
                return None
        elif sign and (gap["closed"] or "").startswith(('"', "＂")):
            number = _JSON_NUMBER.match(text, start, run.end() + 1)
            value = number[0] if number else ""
        else:
            value = _without_punctuation(value)
        end = start + len(value)
        if strayed:
            if kind.stands_out and not names_owner and kind.stands_out(value):
                return start, end, kind.type
        elif not names_owner and kind.accepts(Candidate(value, quoted, link, label, text[end])):
            return start, end, kind.type
        word = value.lower()
        if word in _LINKS:
            link, names_owner = link or "is", False
        elif word in _OWNERS and not link:
            names_owner = True
        elif not value or not (word in _FILLERS or (names_owner and text[end] not in ".,;!?")):
            if not value or not kind.stands_out or quoted:
                return None
            strayed = True
        position = run.end() + len(opening) if quoted else end + (word == "no" and text[end] == ".")
    return None


def _without_punctuation(value: str) -> str:
    value = _NEXT_FIELD.sub("", value).rstrip(".,;:?'\\")
    for opening, closing in ("()", "[]", "{}"):
        if value.endswith(closing) and opening not in value:
            value = value.rstrip(closing + ".,")
    return value[:-1] if value.endswith("!") and value[:-1].isalpha() else value


def _clue(stem: str) -> str:
    return re.escape(stem.encode("ascii", "replace").decode())


_BY_CLUE = {_clue(stem): [each for each in _STEMS if _clue(each) == _clue(stem)] for stem in _STEMS}
NAMED = Detector(_LABEL, {clue: partial(_labels, stems) for clue, stems in _BY_CLUE.items()}, _read)
