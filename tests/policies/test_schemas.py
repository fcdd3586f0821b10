import json

import pytest

from policies.schemas import Schema, UnreadableJson, UnusableSchema, read_json, schema_from_json


def problems(schema, text):
    return schema_from_json(json.dumps(schema).encode()).problems(read_json(text))


@pytest.mark.parametrize("text", ['{"a": 1, "a": 2}', '{"a": 1, "\\u0061": 2}', "NaN", '{"a": 1} x', "[" * 5000, ""])
def test_json_that_parsers_read_differently_is_unreadable(text):
    with pytest.raises(UnreadableJson):
        read_json(text)


def test_numbers_are_compared_as_written():
    assert problems({"multipleOf": 0.01}, "19.99") == []
    assert problems({"maximum": 100}, "100.00000000000000000001")


def test_a_problem_names_the_place_and_the_bound_but_not_the_value():
    schema = {"properties": {"rows": {"items": {"anyOf": [{"type": "integer", "maximum": 5}, {"type": "null"}]}}}}
    assert problems(schema, '{"rows": [1, 777]}') == ["$.rows[1]: the value is greater than the maximum of 5"]


def test_a_reference_to_another_document_is_not_followed(tmp_path):
    (tmp_path / "other.json").write_text('{"type": "string"}')
    with pytest.raises(UnusableSchema, match="Retrieval is disabled"):
        Schema({"$ref": (tmp_path / "other.json").as_uri()})


@pytest.mark.parametrize("pattern", ["^(a+)+$", r"^(?=a)(a|aa)+\1$"])
def test_a_pattern_that_would_backtrack_for_ever_ends(pattern):
    assert problems({"pattern": pattern}, json.dumps("a" * 5000 + "b"))


def test_references_that_multiply_are_refused_and_those_that_recur_are_not():
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    with pytest.raises(UnusableSchema, match="apply to one value"):
        Schema({"$defs": {**levels, "d40": {"type": "object"}}, "$ref": "#/$defs/d0"})
    assert problems({"type": "array", "items": {"$ref": "#"}}, "[[], [[1]]]")


def test_openapi_spelling_is_understood():
    tags = {"type": "ARRAY", "max_items": "1", "items": {"type": "STRING", "nullable": True}}
    schema = {"type": "OBJECT", "properties": {"the_tags": tags}, "required": ["the_tags"]}
    assert problems(schema, '{"the_tags": [null]}') == []
    assert problems(schema, '{"the_tags": ["a", "b"]}') == ["$.the_tags: the value has more than 1 item"]


@pytest.mark.parametrize(
    "schema", [{"type": "text"}, {"pattern": "("}, {"$ref": "#/nowhere"}, [], {"title": "\ud800"}, 3]
)
def test_a_malformed_schema_is_reported(schema):
    with pytest.raises(UnusableSchema):
        problems(schema, "1")
