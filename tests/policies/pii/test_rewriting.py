import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.pii import Pattern, scan
from policies.pii.rewriting import JsonPlace, Labels
from tests.policies.pii import samples


def redacted(text, patterns=(), is_json=False):
    place, labels, pieces, position = JsonPlace(is_json), Labels(), [], 0
    place.append(text)
    for span in scan(text, patterns):
        pieces += [text[position : span.start], place.fit(span, labels.of(span))]
        position = span.end
    return "".join(pieces) + text[position:]


names = st.sampled_from(["password", "pin", "phone", "card", "token", "ssn", "a@acme.io", "b@acme.io"])
strings = st.lists(names | st.sampled_from([*samples.TEXTS, *"\"\\\n':= ,[{", "\\n", "12345"]), max_size=4).map("".join)
numbers = st.sampled_from([4111111111111111, 4155552671, -4155552671, 4821, 536221848, 415.5552671, 1.2345e30])
documents = st.recursive(
    strings | numbers | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3) | inner.map(json.dumps),
    max_leaves=6,
)


@settings(max_examples=200)
@given(documents, st.sampled_from([None, 2]), st.booleans(), st.booleans())
def test_json_stays_json(document, indent, escaped, own):
    patterns = [Pattern("DIGITS", r"\d{4}"), Pattern("LOOSE", r"card.{1,9}")] if own else []
    after = json.loads(redacted(json.dumps(document, indent=indent, ensure_ascii=escaped), patterns, is_json=True))
    if isinstance(document, list | dict):
        assert len(after) == len(document)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"card": 4111111111111111}', '{"card": "[REDACTED_CREDIT_CARD]"}'),
        ('A 5" disk:\n```json\n[4111111111111111]', 'A 5" disk:\n```json\n["[REDACTED_CREDIT_CARD]"]'),
        (r'{"a": "{\"card\": 4111111111111111}"}', r'{"a": "{\"card\": \"[REDACTED_CREDIT_CARD]\"}"}'),
        ('{"a": "card: 4111111111111111"}', '{"a": "card: [REDACTED_CREDIT_CARD]"}'),
        ("Card: 4111111111111111", "Card: [REDACTED_CREDIT_CARD]"),
        ("a@acme.io b@acme.io a@acme.io", "[REDACTED_EMAIL] [REDACTED_EMAIL_2] [REDACTED_EMAIL]"),
    ],
)
def test_a_label_takes_the_form_that_its_place_needs(text, expected):
    assert redacted(text) == expected
