import json

import pytest

from gateway.cli.main import main
from gateway.config.loader import ConfigError, load_config


@pytest.fixture
def config_with(tmp_path):
    def write(settings):
        path = tmp_path / "tidegate.yaml"
        path.write_text(f"policies:\n  default:\n    pii: {settings}\n")
        return path

    return write


@pytest.mark.parametrize(
    ("settings", "in_text", "in_calls"),
    [
        ("{}", "redact", "flag"),
        ("{action: Block}", "block", "block"),
        ("{action: off}", None, None),
        ("{action: off, types: {email: redact}}", "redact", "flag"),
        ("{action: off, tool_arguments: block}", None, "block"),
        ("{types: {EMAIL: off}, tool_arguments: redact}", None, None),
        ("{tool_arguments: off}", "redact", None),
    ],
)
def test_the_action_for_a_type_in_text_and_in_calls(config_with, settings, in_text, in_calls):
    pii = load_config(config_with(settings)).policies["default"].pii
    assert (pii.actions().get("EMAIL"), pii.actions(in_calls=True).get("EMAIL")) == (in_text, in_calls)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("{types: {EMIAL: flag}}", "did you mean `email`"),
        ("{types: {PERSON: redact}}", "needs a `model`"),
        ("{mask: [PERSON]}", "needs a `model`"),
        ("{mask: [phones]}", "did you mean `phone`"),
        ("{patterns: {STAFF: '(?<=a)b'}}", "not an RE2 pattern"),
        ("{patterns: {STAFF: 'a*'}}", "matches empty text"),
        ("{patterns: {staff id: a}}", "Latin letters, digits and underscores"),
        ("{allow: [10.0.0.0/99]}", "10.0.0.0/99"),
        ("{model: .}", "has no model.onnx"),
    ],
)
def test_a_rule_that_cannot_act_is_an_error_at_start(config_with, settings, cause):
    with pytest.raises(ConfigError, match=f"(?s)3.*{cause}"):
        load_config(config_with(settings))


def test_scan_uses_a_policys_patterns_but_not_its_exemptions(config_with, tmp_path, capsys):
    config, rows = config_with("{patterns: {staff: 'EMP-[0-9]+'}, allow: [EMP-1]}"), tmp_path / "rows.jsonl"
    rows.write_text('{"text": "EMP-1 10.0.0.1"}')
    assert main(["scan", "pii", str(rows), "--config", str(config)]) == 0
    spans = json.loads(capsys.readouterr().out)["spans"]
    assert spans == [{"start": 0, "end": 5, "type": "STAFF"}, {"start": 6, "end": 14, "type": "IP"}]
