import pytest

from policies.expressions import Expression
from policies.tools.grounding import marks_of
from policies.tools.names import Names
from policies.tools.rules import VARIABLES, Call, Rule, Run, ToolRules

REFUND = Names(["refund"])


def outcome(rules, call, **run):
    return [(violation.action, violation.rule) for violation in rules.judge(call, Run(**run))]


def when(source, tools=REFUND, **more):
    return ToolRules(rules=[Rule(tools, when=Expression(source, VARIABLES), **more)])


@pytest.mark.parametrize(
    "name", ["drop_db", "Drop_DB", "functions.drop_db", "mcp__ops__drop_db", "ops/drop_db", " drop_db\n", "ｄrop_db"]
)
def test_a_denied_tool_is_denied_under_any_spelling(name):
    assert outcome(ToolRules(deny=Names(["DROP_*"])), Call(name, "{}")) == [("deny", "deny")]


def test_a_glob_that_names_a_namespace_matches_only_there():
    rules = ToolRules(allow=Names(["mcp__docs__*"]))
    assert outcome(rules, Call("mcp__docs__search", "{}")) == []
    assert outcome(rules, Call("mcp__shell__search", "{}")) == [("deny", "allow")]


def test_an_empty_allow_list_allows_nothing():
    assert outcome(ToolRules(allow=Names([])), Call("search", "{}")) == [("deny", "allow")]


@pytest.mark.parametrize("check", ["off", "flag", "deny"])
def test_undeclared_tools_and_bad_arguments_get_the_chosen_action(check):
    call = Call("refund", '{"amount": 9}', declared=False, schema=b'{"properties": {"amount": {"maximum": 5}}}')
    expected = [] if check == "off" else [(check, "undeclared"), (check, "arguments")]
    assert outcome(ToolRules(undeclared=check, arguments=check), call) == expected


def test_a_schema_that_cannot_be_used_is_flagged_and_stops_nothing():
    assert outcome(ToolRules(), Call("refund", "", schema=b'{"type": "dict"}')) == [("flag", "arguments")]


@pytest.mark.parametrize("arguments", ['{"amount": 900, "amount": 1}', "{'amount': 900}", '{"amount": 9'])
def test_arguments_that_a_rule_cannot_read_are_denied(arguments):
    rules = ToolRules(rules=when("args.amount > 100").rules, arguments="off")
    assert outcome(rules, Call("refund", arguments)) == [("deny", "arguments")]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [('{"amount": 100}', []), ('{"amount": 100.01}', ["approve"]), ('{"amount": "900"}', ["deny"]), ("{}", ["deny"])],
)
def test_a_rule_acts_when_it_holds_and_denies_when_it_cannot_tell(arguments, expected):
    rules = when("args.amount > 100", action="approve")
    assert [action for action, _ in outcome(rules, Call("refund", arguments))] == expected


@pytest.mark.parametrize(
    "call",
    [
        Call("exec", "await sh('terraform  destroy')", free_form=True),
        Call("shell", '{"command": ["terraform", "destroy"]}'),
        Call("bash", '{"command": "terraform\\u0020destroy"}'),
    ],
)
def test_text_matches_free_form_input_and_decoded_json_alike(call):
    assert outcome(when(r"text.matches(r'terraform\s+destroy')", Names(["*"])), call) == [("deny", "rules[0]")]


def test_when_narrows_after():
    rules = when("args.amount > 100", after=Names(["check", "audit"]))
    assert outcome(rules, Call("refund", '{"amount": 5}')) == []
    assert outcome(rules, Call("refund", '{"amount": 500}'), returned=["check"]) == [("deny", "rules[0]")]
    assert outcome(rules, Call("refund", '{"amount": 500}'), returned=["Check", "mcp__x__audit"]) == []


def test_an_ungrounded_value_is_denied_without_being_repeated():
    rules = ToolRules(rules=[Rule(REFUND, grounded=["amount"], message="Ask the customer.")])
    run = Run(sources=lambda: [marks_of("refund 15 000")])
    assert rules.judge(Call("refund", '{"amount": 15000}'), run) == []
    [violation] = rules.judge(Call("refund", '{"amount": 150000}'), run)
    assert "`amount`" in violation.message and violation.message.endswith("Ask the customer.")
    assert "150000" not in violation.message


def test_the_final_answer_waits_for_the_required_tools():
    rules = ToolRules(require=Names(["check"]))
    assert rules.judge_answer(Run(returned=["search"])).rule == "require"
    assert rules.judge_answer(Run(returned=["check"])) is None


@pytest.mark.parametrize(
    ("tool", "path", "denied"),
    [
        ("refund", "amout", True),
        ("refund", "args.amount", True),
        ("refund", "lines.total", True),
        ("refund", "Lines.sum", False),
        ("refund", "tip", False),
        ("*", "amout", False),
    ],
)
def test_a_misspelt_path_does_not_pass_every_call(tool, path, denied):
    schema = b'{"properties": {"amount": {}, "tip": {}, "lines": {"items": {"properties": {"sum": {}}}}}}'
    rules = ToolRules(rules=[Rule(Names([tool]), grounded=[path])])
    assert bool(outcome(rules, Call("refund", '{"amount": 9}', schema=schema))) is denied
