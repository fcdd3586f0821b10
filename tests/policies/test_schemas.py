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
    with pytest.raises(UnusableSchema, match="nothing in this document"):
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


def nested(levels, innermost):
    return '{"a":' * levels + innermost + "}" * levels


def twice_below(reference, keyword="$ref"):
    return {"type": "object", "anyOf": [{"properties": {"a": {keyword: reference}}} for _ in range(2)]}


def chain(reference, naming=lambda name: {}):
    levels = {f"d/{n}": {**naming(f"d{n}"), **twice_below(reference.format(n + 1))} for n in range(40)}
    return {"$defs": {**levels, "d/40": naming("d40")}, "$ref": reference.format(0)}


@pytest.mark.parametrize(
    "schema",
    [
        twice_below("#"),
        {"$dynamicAnchor": "node", **twice_below("#node", "$dynamicRef")},
        chain("#/%24defs/d~1{}"),
        chain("#d{}", lambda name: {"$anchor": name}),
        {"$id": "https://example.com/root", **chain("d{}", lambda name: {"$id": name})},
    ],
)
def test_branches_that_multiply_with_the_values_depth_end_in_a_problem(schema):
    assert problems(schema, nested(5, "{}")) == []
    assert "not valid under any" in problems(schema, nested(3, "1"))[0]
    assert "does not fit" in problems(schema, nested(16, "1"))[0]
    assert "too deep to be checked" in problems(schema, nested(39, "1"))[0]


def test_a_schema_that_recurs_without_multiplying_takes_deep_and_wide_values():
    inner = {"$ref": "#"}
    kinds = [{"type": "array", "items": inner}, {"type": "object", "additionalProperties": inner}, {"type": "integer"}]
    assert problems({"anyOf": kinds}, nested(100, json.dumps(list(range(20_000))))) == []


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"items": [{"type": "string"}, {"exclusiveMinimum": 0}]}, '["a", 1]', '["a", 0]'),
        ({"minimum": 0, "exclusiveMinimum": True}, "1", "0"),
        ({"$ref": "#/$defs/n", "maximum": 5, "$defs": {"n": {"type": "integer"}}}, "5", "6"),
    ],
)
def test_a_schema_that_names_no_draft_is_read_by_the_one_that_it_fits(schema, good, bad):
    assert not problems(schema, good) and problems(schema, bad)


def test_many_references_to_a_wide_union_are_refused():
    union = {"anyOf": [{"const": n} for n in range(2000)]}
    with pytest.raises(UnusableSchema, match="references lead to more"):
        Schema({"$defs": {"u": union}, "properties": {str(n): {"$ref": "#/$defs/u"} for n in range(2000)}})


@pytest.mark.parametrize("union", ["anyOf", "oneOf"])
def test_a_tagged_union_names_the_bound_of_the_alternative_that_was_meant(union):
    kinds = [{"properties": {"legs": {"type": "integer", "maximum": 4}, "kind": {"const": kind}}} for kind in "ab"]
    assert problems({union: kinds}, '{"legs": 5, "kind": "b"}') == [
        "$.legs: the value is greater than the maximum of 4"
    ]
    assert 'not of type "integer"' in problems({union: kinds}, '{"legs": "4", "kind": "b"}')[0]
