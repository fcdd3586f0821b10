import json
from random import Random

import pytest

from policies.pii.masking import Restorer

PLACEHOLDER, VALUE = "PII_SECRET_0123456789ab", 'a\\b"c\nd'


def document(random, value, depth=0):
    def text():
        return "".join(random.choices([value, '"', "\\", "{", "]", ": ", "\n", " " * 90], k=random.randrange(4)))

    kind = random.randrange(2 if depth == 0 else 4) if depth < 4 else 2
    if kind == 0:
        return [document(random, value, depth + 1) for _ in range(random.randrange(4))]
    if kind == 1:
        return {f"{n}{text()}": document(random, value, depth + 1) for n in range(random.randrange(4))}
    return text() if kind == 2 else 7


@pytest.mark.parametrize("indent", [None, 2, 50])
def test_a_value_is_escaped_in_json_and_not_beside_it_however_the_text_is_cut(indent):
    for seed in range(300):
        text, expected = (
            f'Use "{each}":\n{json.dumps(document(Random(seed), each), indent=indent)}\nPW="{each}"'
            for each in (PLACEHOLDER, VALUE)
        )
        random, restorer, edits, position = Random(seed), Restorer({PLACEHOLDER: VALUE}.get, is_json=False), [], 0
        while position < len(text):
            edits += restorer.feed(text[position : (position := position + random.randint(1, 40))])
        for start, end, value in reversed(edits):
            text = text[:start] + value + text[end:]
        assert text == expected, seed


@pytest.mark.parametrize(
    ("prefill", "answer"),
    [
        ('{"note": "', 'ok", "key": "@"}'),
        ('{"note": "', '{"note": "ok", "key": "@"}'),
        ('{"note": "', '{"note": "@"}'),
        ('{"note": "', '```json {"note": "@"}```'),
        ('{"note": "', 'Run ```use @``` first"}'),
        ('{"note": "', 'For the 27" Mac: ```json {"note": "@"}```'),
        ('"', '"use @"'),
        ('["a", ', '["a", "b"], "@"]'),
        ("[", '["a", "b"], "@"]'),
        ("", '```json\n"@"\n```'),
        ("", '"Run ```use @``` first"'),
        ("", 'For the 27" Mac: ```json {"key": "@"}```'),
    ],
)
def test_a_value_is_escaped_in_an_answer_however_it_begins(prefill, answer):
    restorer = Restorer({PLACEHOLDER: VALUE}.get, is_json=True, prefill=prefill)
    edits = [edit for letter in answer.replace("@", PLACEHOLDER) for edit in restorer.feed(letter)]
    assert edits == [(answer.index("@"), answer.index("@") + len(PLACEHOLDER), json.dumps(VALUE)[1:-1])]
