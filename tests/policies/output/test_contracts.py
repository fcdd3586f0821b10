import pytest

from policies.output.contracts import check_answer, strip_fence
from policies.schemas import Schema

SCORE = Schema({"type": "object", "properties": {"score": {"type": "integer", "maximum": 10}}, "required": ["score"]})
GOOD = '{"score": 7, "note": "```"}'


@pytest.mark.parametrize(
    "wrap",
    ["{}", "```json\n{}\n```", "```JSON\r\n{}\r\n```\r\n", "```{}```", "```js\n{}\n```", "Here:\n~~~\n{}\n~~~\nBye"],
)
def test_the_json_is_found_inside_a_fence(wrap):
    text = wrap.format(GOOD)
    assert text[slice(*strip_fence(text))] == GOOD


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"score": 11}', "maximum of 10"),
        ('{"score": "7"}', 'not of type "integer"'),
        ("{}", "required"),
        ('{"score": 7,}', "not valid JSON"),
        ('{"score": 11, "score": 7}', "duplicate"),
        ('The answer is {"score": 7}', "not valid JSON"),
        ('```json\n{"score": 7}\n```\nor\n```json\n{"score": 8}\n```', "not valid JSON"),
        ('```json\n{"score": 7', "not valid JSON"),
        ("", "not valid JSON"),
    ],
)
def test_nothing_is_repaired_or_guessed(text, problem):
    assert problem in check_answer(text[slice(*strip_fence(text))], [SCORE])[0]


def test_without_a_schema_any_json_passes():
    assert check_answer("[1]") == []
