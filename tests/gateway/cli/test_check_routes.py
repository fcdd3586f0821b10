import json

import pytest

from gateway.cli.main import main

PROVIDERS = """\
providers:
  openai: {api: openai, base_url: "http://127.0.0.1:9/v1"}
  anthropic: {api: anthropic, base_url: "http://127.0.0.1:9"}
"""
ROUTED = """\
keys:
  bot: {secret: the-secret-of-the-bot, policy: narrow, attributes: {tier: gold}}
policies:
  default:
    routes:
      - {name: gold, when: "key.tier == 'gold'", to: [anthropic/large, openai/large]}
      - {name: batch, when: "request.headers[?'x-job'].hasValue()", to: openai/slow}
      - {model: auto, when: "request.complexity < 0.4", to: [openai/small, anthropic/small], thinking: off}
  narrow:
    models: [openai/*]
"""
REQUEST = {"model": "auto", "seed": 1, "messages": [{"role": "user", "content": "What is the capital of France?"}]}


@pytest.fixture
def check(tmp_path, capsys):
    def run(config, *options, request=None, providers=PROVIDERS):
        (tmp_path / "tidegate.yaml").write_text(providers + config)
        if request is not None:
            path = tmp_path / "request.json"
            path.write_bytes(request if isinstance(request, bytes) else json.dumps(request).encode())
            options = ("--route", str(path), *options)
        return main(["check", str(tmp_path / "tidegate.yaml"), *options]), "".join(capsys.readouterr())

    return run


def routes(*rules):
    return "policies:\n  default:\n    routes:\n" + "".join(f"      - {rule}\n" for rule in rules)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("{model: auto, when: 'request.images > 0', to: openai/b}", "can never match: routes[0] takes every request"),
        ("{when: 'request.complexity > 1.5', to: openai/b}", "is never true"),
        ("{when: 'request.complexty > 0.5', to: openai/b}", "did you mean `request.complexity`"),
        ("{to: [opnai/b]}", "unknown provider `opnai`"),
        ("{to: [gpt-5]}", "must be written as `provider/model`"),
        ("{to: [{openai/b: 0}]}", "a weight above 0"),
        ("{model: b}", "needs `to` or `thinking`"),
    ],
)
def test_a_rule_that_can_never_act_is_an_error_with_its_line(check, rule, words):
    status, output = check(routes("{model: auto, to: openai/a}", rule))
    assert (status, words in output, "tidegate.yaml:8" in output) == (1, True, True), output


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("api_version: 2025-04-01-preview", "needs `azure: true`"),
        ("thinking: vlm", "`vllm`"),
        ("headers: {Content-Length: '1'}", "is set by the gateway"),
        ("proxy: 'socks5://me:secret@127.0.0.1:9'", "starts with http://"),
    ],
)
def test_a_provider_that_cannot_work_is_an_error(check, option, words):
    status, output = check("", providers=f"providers:\n  a: {{api: openai, base_url: 'http://127.0.0.1:9', {option}}}")
    assert (status, words in output, "secret" in output) == (1, True, False), output


def test_a_date_is_a_version_of_azures_api(check):
    entry = "{api: openai, base_url: 'http://127.0.0.1:9', azure: true, api_version: 2024-10-21}"
    assert check("", providers=f"providers:\n  a: {entry}")[0] == 0


def test_a_rule_on_the_run_that_does_not_interrupt_gets_a_note(check):
    status, output = check(routes("{when: 'run.step > 5', to: openai/b}"))
    assert (status, "Add `interrupt: true`" in output) == (0, True)
    assert "note" not in check(routes("{when: 'run.step > 5', to: openai/b, interrupt: true}"))[1]


def test_it_shows_where_a_request_would_go(check):
    saved_on_windows = json.dumps(REQUEST, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    status, output = check(ROUTED, request=saved_on_windows)
    assert status == 0
    assert output.splitlines()[3:] == [
        "rule: routes[2]",
        "undecided: gold",
        "thinking: off",
        "  1. openai/small",
        "  2. anthropic/small, translated to messages without seed",
    ]


def test_what_a_provider_refuses_is_listed_as_left_out(check):
    strict = '  strict: {api: openai, base_url: "http://127.0.0.1:9/v1", dialects: [chat], refuses: [user]}\n'
    request = {"model": "m", "input": "Hi", "user": "u-7"}
    _, output = check(routes("{to: strict/m}"), request=request, providers=PROVIDERS + strict)
    assert "strict/m, translated to chat without user" in output
    request = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "user": "u-7"}
    assert "strict/m without user" in check(routes("{to: strict/m}"), request=request, providers=PROVIDERS + strict)[1]


def test_the_key_and_the_headers_count(check):
    report = json.loads(check(ROUTED, "--json", "--key", "bot", request=REQUEST)[1])
    assert (report["policy"], report["rule"], report["targets"]) == ("narrow", "gold", [{"target": "openai/large"}])
    headers = ["--header", "X-Job: 1", "--header", "x-tidegate-thinking: high"]
    report = json.loads(check(ROUTED, "--json", *headers, request=REQUEST)[1])
    assert (report["rule"], report["thinking"]) == ("batch", "high")


@pytest.mark.parametrize(
    ("config", "options", "body", "words"),
    [
        ("policies: {default: {models: [small]}}", [], REQUEST, "refused: not_permitted"),
        (routes("{to: anthropic/a}"), [], REQUEST | {"n": 2}, "skipped: `n` cannot be carried over"),
        (ROUTED, ["--key", "bott"], REQUEST, "`bot`"),
        (ROUTED, ["--policy", "narow"], REQUEST, "`narrow`"),
        (ROUTED, ["--header", "x"], REQUEST, "NAME: VALUE"),
        (ROUTED, ["--key", "bot"], None, "need --route"),
        (ROUTED, [], b"", "must hold one request body"),
        (ROUTED, [], b"\xff\xfe{", "not UTF-8"),
    ],
)
def test_a_refusal_or_bad_input_names_its_cause(check, config, options, body, words):
    status, output = check(config, *options, request=body)
    assert (status, words in output) == (1, True), output
