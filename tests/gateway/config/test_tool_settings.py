"""The `tools`, `output` and `context` sections."""

import json

import pytest

from gateway.config.loader import ConfigError, load_config


@pytest.fixture
def load(tmp_path):
    def load(default, other="{}"):
        (tmp_path / "tidegate.yaml").write_text(f"policies:\n  default: {default}\n  other: {other}\n")
        return load_config(tmp_path / "tidegate.yaml").policies

    return load


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ("{tools: {allow: [refund], rules: [{tool: refnd}]}}", "did you mean `refund`"),
        ("{tools: {deny: [refund], rules: [{tool: refund, action: approve}]}}", "can never act"),
        ("{tools: {allow: [refund], rules: [{tool: refund, after: [check]}]}}", "can never be met"),
        ("{tools: {rules: [{tool: refund, after: refund}]}}", "before itself"),
        ("{tools: {deny: [check], require: [check]}}", "no run could end"),
        ("{tools: {require: [final_result_*]}}", "gives the final answer"),
        ("{tools: {answers: Verdict, rules: [{tool: refund, after: verdict}]}}", "gives the final answer"),
        ("{tools: {rules: [{tool: refund, when: 'arg.amount > 1'}]}}", "unknown name `arg.amount`"),
        ("{tools: {rules: [{tool: refund, when: 'args.amount >'}]}}", "not valid CEL"),
        ("{tools: {rules: [{tool: refund, when: 'false'}]}}", "never true"),
        ("{tools: {rules: [{tool: shell, when: \"text.matches('(')\"}]}}", "regular expression"),
        ("{tools: {rules: [{tool: refund, grounded: '$.lines[*].sum'}]}}", "as in `lines.sum`"),
        ("{tools: {rules: [{tool: refund, grounded: lines.*.sum}]}}", "as in `lines.sum`"),
        ("{tools: {deny: 'shell, refund'}}", "write a list as [a, b]"),
        ("{tools: {deny: [“shell”]}}", "straight quotes"),
        ("{tools: {deny: -shell}}", "no tool's name"),
        ("{tools: {deny: [shell refund]}}", "no tool's name"),
        ("{tools: {rules: [{tool: shell|refund}]}}", "no tool's name"),
        ("{tools: {rules: [{tool: refund, grounded: 'amount, order'}]}}", "read as one name"),
        ("{tools: {deny: [delete_.*]}}", "such as `delete_*`"),
        ("{tools: {rules: [{tool: wipe, when: ! has(args.dry_run)}]}}", "YAML drops a `!`"),
        ("""{tools: {rules: [{tool: shell, when: 'text.matches("\\brm")'}]}}""", "as a backspace"),
        ('{pii: {patterns: {EMP: "\\bEMP-[0-9]+"}}}', "is a backspace"),
        ("{pii: {patterns: {EMP: “EMP-.+”}}}", "curly quotes"),
        ("{output: {schema: {name: x, schema: {type: object}}}}", "wraps a schema"),
        ("{output: {schema: {type: object, requierd: [id]}}}", "did you mean `required`"),
        ("{output: {schema: {properties: {ids: {anyOf: [{maxitems: 3}]}}}}}", "did you mean `maxItems`"),
        ("{tools: {allow: }}", "has no entries"),
        ("{models: }", "has no entries"),
        ("{routes: [{to: 'openai/a, openai/b'}]}", "read as one name"),
        ("""{routes: [{when: "request.headers['X-Tier'] == 'a'", thinking: low}]}""", "write `x-tier`"),
        ("""{routes: [{when: 'request.model.matches("\\bgpt")', thinking: low}]}""", "as a backspace"),
        ("{injection: {trusted_tools: [load skill]}}", "no tool's name"),
        ("{budgets: {run: {may_repeat: 'sleep, wait'}}}", "no tool's name"),
        ("{routes: [{model: 'fast, cheap', thinking: low}]}", "read as one name"),
        ("{models: [“gpt-5”]}", "read as one name"),
        ("{passthrough: [v1/files*]}", "start it with `/`"),
        ("{output: {retries: 1, action: flag}}", "can never act"),
        ("{output: {schema: missing.json}}", "missing.json cannot be read"),
        ("{output: {schema: {type: text}}}", "schema"),
        ("{context: {window: {max_tokens: 9000, summary_model: opnai/small}}}", "did you mean `openai`"),
        ("{context: {window: {max_tokens: 600, summary_model: openai/small}}}", "leaves no room"),
        ("{context: {sources: {notes: {url: notes.txt}}}}", "url"),
    ],
)
def test_a_setting_that_cannot_work_is_an_error_at_its_line(load, policy, words):
    with pytest.raises(ConfigError, match=r"tidegate\.yaml(:|, line )2") as error:
        load(policy)
    assert words in str(error.value)


def test_names_as_providers_and_frameworks_write_them_are_accepted(load):
    globs = ["$web_search", "mcp__git-hub__*", "web.run", "@acme/db:drop", "[!r]ead?", "возврат"]
    assert load(json.dumps({"tools": {"deny": globs}}))["default"].tools.deny == globs


def test_a_schema_may_have_annotations_and_fields_that_are_named_like_keywords(load):
    fields = {"item": {"min_length": 1, "note": "A SKU", "x-types": []}, "max": {"default": {"tpye": 1}}}
    schema = {"title": "Order", "propertyOrdering": ["item"], "properties": fields}
    assert load(json.dumps({"output": {"schema": schema}}))["default"].output.json_schema == schema


def test_a_list_with_no_entries_does_not_lift_the_inherited_one(load):
    with pytest.raises(ConfigError, match="has no entries"):
        load("{tools: {allow: [search]}}", "{tools: {allow: }}")


def test_an_inherited_rule_may_be_idle_in_one_policy(load):
    policies = load("{tools: {deny: wipe, rules: [{tool: refund}]}}", "{tools: {allow: [search], deny: [drop]}}")
    assert (policies["other"].tools.deny, len(policies["other"].tools.rules)) == (["drop", "wipe"], 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schema_file_is_read_beside_the_config(load, tmp_path, encoding):
    schema = {"type": "object", "required": ["größe"]}
    (tmp_path / "answer.json").write_text(json.dumps(schema, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    assert load("{output: {schema: answer.json}}")["other"].output.json_schema == schema


def test_a_policys_own_schema_replaces_the_inherited_one(load):
    policies = load("{output: {schema: {properties: {a: {type: string}}}}}", "{output: {schema: {type: array}}}")
    assert policies["other"].output.json_schema == {"type": "array"}
