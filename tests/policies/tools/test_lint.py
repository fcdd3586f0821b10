import random

import pytest

from policies.tools.lint import ToolDefinition, lint_result, lint_tools
from policies.tools.results import reads_as_error

TIGHT = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 9}, "unit": {"enum": ["kg"]}}}


def test_twenty_good_tools_get_no_advice_and_one_more_does():
    tools = [ToolDefinition(f"t{index}", "Weighs.", TIGHT) for index in range(21)]
    assert lint_tools(tools[:20]) == []
    assert [advice.code for advice in lint_tools(tools)] == ["too_many_tools"]


def test_a_loose_tool_is_named_with_its_loose_arguments():
    schema = {"properties": {"rows": {"type": "array", "maxItems": 3, "items": {"type": "NUMBER"}}, "any": {}}}
    undescribed, unbounded = lint_tools([ToolDefinition("pay", " ", schema)])
    assert (undescribed.code, unbounded.code) == ("missing_description", "unbounded_schema")
    assert "`rows[]`, `any`" in unbounded.message


@pytest.mark.parametrize("text", ["Error", '{"error": true}', "Something went wrong.", "Ошибка", "Error 500"])
def test_an_error_that_says_nothing_gets_advice(text):
    assert lint_result("pay", text).code == "uninformative_error"


@pytest.mark.parametrize("text", ["Error: amount must be positive", "ok", "", '{"error": "card expired"}'])
def test_answers_and_useful_errors_get_none(text):
    assert lint_result("pay", text) is None


@pytest.mark.parametrize(
    "text",
    ["Error: no such job", "ValueError('x')", "An error occurred while running the tool.", '{"ok": false}',
     "Traceback (most recent call last):", '{"status": "FAILED"}', "<tool_use_error>no</tool_use_error>",
     "503 Service Unavailable", "Не удалось подключиться", '{"result": "Error: down"}', "{'error': 'down'}",
     "Tool not executed - a final result was already processed.",
     "Tool call deferred - the run ended on a final result before its result was collected.",
     "Tool execution was not approved.", "Tool 'check' timed out after 0.1 seconds.", "The tool call was denied.",
     "User rejected the tool call for `check`", "{'error': ValueError('x'), 'by': <function f at 0x7f>}",
     "ToolError(message='down')", "Failure(reason='no')", "{'error': -32000}", "{'errors': {'no'}}", "status=503"],
)  # fmt: skip
def test_a_failure_is_known_by_its_opening(text):
    assert reads_as_error(text)


@pytest.mark.parametrize(
    "text",
    [
        "No errors found",
        '{"error": null, "ok": true}',
        "Error rates fell",
        "404 items",
        "",
        "error=None ok=True",
        "Row(note='error=1 ok=False')",
        "x=1 error=none",
        "The tool was found.",
        "{'ok': True, 'errors': set()}",
        pytest.param("status=0x" + "f" * 5000, id="a huge status"),
    ],
)
def test_an_answer_that_mentions_errors_is_no_failure(text):
    assert not reads_as_error(text)


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_no_printed_text_raises():
    chance = random.Random(3)
    pieces = ["{'", "'", '"', "a=", " ", "A(", ")", "}", ":", ",", "<", ">", "\\", "[", "]", "**", "1", "\0", "\ud800"]
    for _ in range(5000):
        assert not reads_as_error("".join(chance.choices(pieces, k=chance.randrange(1, 12))))
