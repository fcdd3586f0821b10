import itertools
import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.pii import Pattern, Scanner, excerpt, find_secrets, scan
from policies.pii.scanner import _ALL_CLUES, _DETECTORS
from policies.pii.spans import END
from tests.policies.pii import samples

PATTERNS = [Pattern("EMPLOYEE", r"\bEMP-\d{4,6}\b"), Pattern("CASE", r"(?i)case no\. (?P<value>[A-Z]{2} ?\d+)")]
FRAGMENTS = [
    *("password", " is ", "token", "key", "pin", "phone ", "card ", "паспорт ", "case no. AB 12", "EMP-12345"),
    *(
        "4111",
        "415",
        "555",
        "2671",
        "+1",
        "DE89",
        "fe80",
        "ab",
        "acme.io",
        "://",
        "İ",
        "(45 №",
        "lösenord",
        "0a-1b-2c-",
        "<td>",
        "</td>",
    ),
    *('"', "'", "\\", "\\n", '\\"', "\\u0041", "**", *" \n.,:=@-()/<>{}"),
    *("curl", "mysql", " -u ", " -p", "a,phone,id\n"),
    samples.PASSWORD,
    samples.OPENAI_KEY,
]
jumbles = st.lists(
    st.sampled_from(FRAGMENTS) | st.sampled_from(FRAGMENTS) | st.sampled_from(samples.TEXTS), max_size=25
)


def streamed(text, sizes, patterns=()):
    scanner, spans, at = Scanner(patterns), [], 0
    for size in itertools.cycle(sizes):
        settled = scanner.settled
        found = scanner.feed(text[at : at + size]) if at < len(text) else scanner.close()
        assert all(span.start >= settled for span in found), "text was let go before its span was known"
        spans += found
        if at >= len(text):
            return spans
        at += size
    raise AssertionError


@pytest.mark.parametrize("marked", samples.MARKED, ids=range(len(samples.MARKED)))
def test_values_are_found_with_their_type_and_bounds(marked):
    text = samples.unmarked(marked)
    assert [(span.type, text[span.start : span.end]) for span in scan(text)] == samples.values(marked)


@pytest.mark.parametrize("text", samples.HARMLESS, ids=range(len(samples.HARMLESS)))
def test_look_alikes_are_left_alone(text):
    assert scan(text) == []


@pytest.mark.parametrize("text", samples.TEXTS, ids=range(len(samples.TEXTS)))
def test_every_single_cut_gives_the_spans_of_the_whole(text):
    whole = scan(text)
    assert streamed(text, [1]) == whole
    for cut in range(1, len(text)):
        assert streamed(text, [cut, len(text)]) == whole


@settings(max_examples=300)
@given(jumbles, st.lists(st.integers(1, 12), min_size=1, max_size=6), st.booleans())
def test_any_cutting_of_any_text_gives_the_spans_of_the_whole(pieces, sizes, own):
    text, patterns = "".join(pieces), PATTERNS if own else ()
    assert streamed(text, sizes, patterns) == scan(text, patterns)


@pytest.mark.parametrize("marked", samples.MARKED, ids=range(len(samples.MARKED)))
def test_values_are_found_inside_a_json_string(marked):
    text = samples.unmarked(marked)
    assert [span[2:] for span in scan(json.dumps({"note": text}))] == [span[2:] for span in scan(text)]


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ("The weather is fine today, ", ""),
        ("The weather is fi", "fi"),
        ("Call 415 555 ", "415 555 "),
        ("It took 415 long days ", ""),
        ("今天天气很好", ""),
    ],
)
def test_a_stream_holds_back_only_what_could_become_a_value(text, held):
    scanner = Scanner(PATTERNS)
    scanner.feed(text)
    assert text[scanner.settled :] == held


def calls_made(work):
    count = itertools.count()
    sys.setprofile(lambda *_: next(count))
    try:
        work()
    finally:
        sys.setprofile(None)
    return next(count)


@pytest.mark.parametrize("unit", ["1", "1 ", "a@", "a:", "a.", "\\", "password ", 'key="', "://a:", "-----BEGIN "])
@pytest.mark.parametrize("size", [7, 100_000])
def test_work_grows_in_step_with_hostile_text(unit, size):
    short, long = (calls_made(lambda n=n: streamed(unit * (n // len(unit)), [size])) for n in (1000, 4000))
    assert long < 5 * short


def test_a_stream_without_an_end_is_not_held_for_ever():
    scanner = Scanner()
    scanner.feed(samples.PRIVATE_KEY[:40])
    for _ in range(400):
        scanner.feed("A" * 64)
    assert scanner.settled > 25_000


def test_a_users_pattern_can_narrow_its_span():
    assert [span[2:] for span in scan("EMP-1234, XEMP-1234, Case no. AB 77", PATTERNS)] == [
        ("EMPLOYEE", "EMP-1234"),
        ("CASE", "AB 77"),
    ]


@pytest.mark.parametrize(("regex", "reason"), [("(?<=a)b", "not an RE2 pattern"), ("a*", "matches empty text")])
def test_an_unusable_pattern_says_why(regex, reason):
    with pytest.raises(ValueError, match=reason):
        Pattern("X", regex)


def test_secrets_can_be_found_alone():
    assert [span.value for span in find_secrets(f"ann@acme.io {samples.OPENAI_KEY}")] == [samples.OPENAI_KEY]


@pytest.mark.parametrize("value", ["jane.doe@acme.io", "4111 1111 1111 1111", samples.OPENAI_KEY, samples.PRIVATE_KEY])
def test_an_excerpt_holds_no_piece_of_a_value_wherever_it_is_cut(value):
    text = f"Look: {value}\n\x1bwell"
    for start in range(0, len(text), 3):
        line = excerpt(text, start, 20)
        assert line.isprintable()
        assert not any(value[at : at + 4] in line for at in range(len(value) - 3))


def test_an_excerpt_keeps_the_words_around_a_value():
    assert excerpt("Send it\nto ann@acme.io now, " + "and so on " * 9, length=31) == "Send it to [EMAIL] now, and…"


@settings(max_examples=500, derandomize=True, deadline=None)
@given(jumbles, st.integers(0, 30), st.sampled_from(["", END]))
def test_the_clues_leave_out_no_search_that_would_find_an_anchor(pieces, start, ending):
    lower = "".join(pieces).lower() + ending
    chosen = {anchors for _, anchors, _ in _ALL_CLUES.searches(lower, start)}
    for detector in _DETECTORS:
        for clue, anchors in detector.searches.items():
            assert anchors in chosen or not list(anchors(lower, start)), clue
