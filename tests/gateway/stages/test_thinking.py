import pytest

from gateway.demo.provider import Call, Reply, Usage
from policies.thinking.table import Table
from tests.support.picky import ANTHROPIC, GEMINI, OPENAI, picky

LEVELS = ("off", "low", "medium", "high")
EFFORTS = ["low", "medium", "high"]
ADAPTIVE = [f"adaptive {effort}" for effort in EFFORTS]
EXPECTED = {
    "gpt-4.1": ["default"] * 4,
    "gpt-5-mini-2025-08-07": ["minimal", *EFFORTS],
    "gpt-5.1": ["none", *EFFORTS],
    "gpt-5.4-mini": ["none", *EFFORTS],
    "gpt-6-luna": ["none", *EFFORTS],
    "gpt-6.1-sol": ["low", *EFFORTS],
    "claude-haiku-4-5-20251001": ["disabled", "enabled 2048", "enabled 8192", "enabled 24576"],
    "claude-sonnet-4-6": ["disabled", *ADAPTIVE],
    "claude-opus-4-8": ["disabled", *ADAPTIVE],
    "claude-sonnet-5": ["disabled", *ADAPTIVE],
    "claude-haiku-5-5": ["disabled", *ADAPTIVE],
    "claude-sonnet-5-5": ["between_tools low", *ADAPTIVE],
    "claude-opus-5-5": ["adaptive low", *ADAPTIVE],
    "claude-fable-5": ["adaptive low", *ADAPTIVE],
    "gemini-2.5-pro": ["128", "2048", "8192", "24576"],
    "gemini-2.5-flash": ["0", "2048", "8192", "24576"],
    "gemini-3-pro-preview": ["LOW", "LOW", "HIGH", "HIGH"],
    "gemini-3.1-pro-preview": ["LOW", "LOW", "MEDIUM", "HIGH"],
    "gemini-3-flash-preview": ["MINIMAL", "LOW", "MEDIUM", "HIGH"],
    "deepseek-chat": ["disabled", "enabled low", "enabled high", "enabled max"],
    "vllm": ["template False", "template True 2048", "template True 8192", "template True 24576"],
    "llama.cpp": ["template False", *["template True"] * 3],
    "ollama": ["default none", "default low", "default medium", "default high"],
}
SPEECH = "gemini-2.5-flash-preview-tts"
SERVERS = ("vllm", "llama.cpp", "ollama")
HARD = "Prove that this lock-free queue is linearizable, analyze its complexity, and design tests for each race."
# What clashes with thinking somewhere, and a setting of the client's own that most models would refuse.
CLASHING = {
    "chat": {"temperature": 0.2, "tool_choice": "required", "reasoning_effort": "xhigh"},
    "responses": {"top_p": 0.5, "tool_choice": "required", "reasoning": {"effort": "xhigh"}},
    "messages": {
        "temperature": 0.2,
        "tool_choice": {"type": "tool", "name": "look"},
        "thinking": {"type": "enabled", "budget_tokens": 50_000},
        "output_config": {"effort": "max"},
    },
    "gemini": {"generationConfig": {"thinkingConfig": {"thinking_budget": 99_999}}},
}


def api_of(model):
    return "anthropic" if model in ANTHROPIC else "gemini" if model in GEMINI else "openai"


CASES = [
    (model, dialect)
    for model in EXPECTED
    for dialect in {"anthropic": ["messages", "chat"], "gemini": ["gemini"]}.get(
        api_of(model), ["chat", "responses", "messages"]
    )
]


@pytest.fixture
def ask(shared_gateway, provider, one_agent):
    """One question to a picky model, under a policy that routes each name to its provider."""
    providers = {api: {"api": api, "base_url": "${PROVIDER_URL}"} for api in ("anthropic", "gemini")}
    providers["openai"] = openai = {"api": "openai", "base_url": "${PROVIDER_URL}/v1"}
    providers["deepseek-chat"] = openai | {"dialects": ["chat"]}
    providers |= {name: openai | {"dialects": ["chat"], "thinking": name} for name in SERVERS}
    routes = [{"model": name, "to": f"{name if name in providers else api_of(name)}/*"} for name in EXPECTED]
    gw = shared_gateway({"providers": providers}, policy={"routes": routes})
    provider.always(picky)

    def ask(model, dialect, level=None, text="Hi", **options):
        headers = {"x-tidegate-thinking": level} if level else {}
        return one_agent(gw, dialect=dialect, model=model, headers=headers, **options).ask(text)

    return ask


def test_the_table_below_has_a_model_of_every_bundled_family():
    table = Table()
    found = [table.families[name] if name in SERVERS else table.find(api_of(name), name) for name in EXPECTED]
    found.append(table.find("gemini", SPEECH))
    assert set(map(id, found)) == set(map(id, table.families.values()))


@pytest.mark.parametrize(("model", "dialect"), CASES)
def test_each_level_is_said_in_the_models_own_terms(ask, model, dialect):
    steps = [ask(model, dialect, level, max_tokens=64_000) for level in LEVELS]
    assert [step.refusal or step.text for step in steps] == EXPECTED[model]


@pytest.mark.parametrize(("model", "dialect"), CASES)
def test_no_level_leaves_the_provider_something_to_refuse(ask, model, dialect):
    for level in LEVELS:
        assert ask(model, dialect, level, tools=["look"], extra=CLASHING[dialect]).refusal is None
        assert ask(model, dialect, level, max_tokens=1024).refusal is None


@pytest.mark.parametrize(
    ("model", "dialect"),
    [*((each, "chat") for each in OPENAI), ("claude-opus-5-5", "messages"), ("gemini-2.5-pro", "gemini")],
)
def test_left_alone_those_requests_are_refused(ask, provider, model, dialect):
    step = ask(model, dialect, tools=["look"], extra=CLASHING[dialect])
    assert (step.status, provider.last.body) == (400, step.sent)


@pytest.mark.parametrize(
    ("options", "setting", "flag", "dropped"),
    [
        ({"max_tokens": 6000}, "enabled 3000", None, None),
        ({"max_tokens": 1025}, "enabled 1024", None, None),
        ({"max_tokens": 1024}, "disabled", "thinking_lowered", None),
        ({"extra": {"temperature": 0}}, "enabled 2048", "dropped_fields", "temperature"),
        ({"extra": {"tool_choice": {"type": "any"}}, "tools": ["look"]}, "disabled", "thinking_lowered", None),
    ],
)
def test_what_gives_way_is_flagged(ask, provider, options, setting, flag, dropped):
    step = ask("claude-haiku-4-5-20251001", "messages", "high", **options)
    assert (step.text, step.flags, step.headers.get("x-tidegate-dropped")) == (setting, {flag} - {None}, dropped)
    assert provider.last.output_limit == options.get("max_tokens", 4096)


def test_a_clients_own_level_is_carried_through_a_translation(ask):
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 2000}}
    assert ask("gpt-5.1", "messages", extra=thinking).text == "low"
    assert ask("claude-opus-4-8", "chat", extra={"reasoning_effort": "high"}).text == "adaptive high"
    assert ask("vllm", "responses", extra={"reasoning": {"effort": "none"}}).text == "template False"


def test_an_unknown_model_is_left_alone_and_flagged(ask, provider, dialect):
    step = ask("mystery-9", dialect, "off")
    assert (provider.last.body, "thinking_unknown_model" in step.flags) == (step.sent, True)


@pytest.mark.parametrize(
    ("text", "options", "effort"),
    [
        (HARD, {"schema": {"type": "object", "properties": {"ok": {"type": "boolean"}}}}, "none"),
        (HARD, {"schema": {"enum": ["yes", "no"]}}, "none"),
        (HARD, {"max_tokens": 5}, "none"),
        (HARD, {"schema": {"type": "object", "properties": {"proof": {"type": "string"}}}}, "high"),
        (HARD, {}, "high"),
        ("Why is the sky blue?", {}, "low"),
        ("What is the capital of France?", {}, "none"),
    ],
)
def test_auto_is_off_for_a_label_and_otherwise_follows_complexity(ask, text, options, effort):
    assert ask("gpt-5.1", "chat", "auto", text, **options).text == effort


def test_a_run_keeps_its_level(gateway, provider, one_agent):
    bot = one_agent(gateway(policy={"thinking": "auto"}), model="gpt-5.1", tools=["look"])
    provider.script(Call("look"))
    bot.ask(HARD)
    bot.max_tokens, bot.headers = 5, {"x-tidegate-thinking": "off"}
    assert bot.send_results("ok").prefix == "append"
    bot.ask("Thanks")
    assert [request.json["reasoning_effort"] for request in provider.requests] == ["high", "high", "none"]


def test_auto_does_not_throw_a_large_cache_away_to_think_less(gateway, provider, one_agent):
    provider.always(Reply("So be it.", usage=Usage(50_000, 10)))
    bot = one_agent(gateway(policy={"thinking": "auto"}), model="gpt-5.1")
    assert [bot.ask(text).prefix for text in (HARD, "Thanks")] == ["new", "append"]
    assert provider.last.json["reasoning_effort"] == "high"


@pytest.mark.parametrize(
    ("policy", "effort"),
    [
        ("thinking: off", "none"),
        ("routes: [{model: gpt-*, thinking: off}]", "none"),
        ("{thinking: off, thinking_header: always}", "high"),
        ("thinking_header: never", None),
    ],
)
def test_the_header_counts_only_where_the_policy_permits(gateway, provider, one_agent, policy, effort):
    step = one_agent(gateway(policy=policy), model="gpt-5.1", headers={"x-tidegate-thinking": "High"}).ask("Hi")
    assert provider.last.json.get("reasoning_effort") == effort
    assert ("thinking_header_ignored" in step.flags) == (effort != "high")


def test_a_mode_that_does_not_exist_is_refused(ask):
    step = ask("gpt-5.1", "chat", "hard")
    assert (step.code, "off, low, medium, high" in step.refusal.message) == ("invalid_request", True)


def test_users_extend_the_table(gateway, provider, one_agent):
    gw = gateway()
    house = "{models: [house-*], default: off, off: {template: {ponder: false}}, high: {effort: deep}}"
    gw.config_path.write_text(gw.config_path.read_text() + f"thinking_families: {{house: {house}}}")
    gw.restart()
    for level in ("off", "high"):
        one_agent(gw, model="acme/House-2", headers={"x-tidegate-thinking": level}).ask("Hi")
    off, high = (request.json for request in provider.requests)
    assert (off["chat_template_kwargs"], high["reasoning_effort"]) == ({"ponder": False}, "deep")


@pytest.mark.parametrize("model", OPENAI)
def test_the_older_name_of_the_output_limit_is_restated_for_openai(ask, provider, model):
    assert ask(model, "chat", "off", extra={"max_tokens": 5}).refusal is None
    assert provider.last.json["max_completion_tokens"] == 5
    ask("deepseek-chat", "chat", "off", extra={"max_tokens": 5})
    assert provider.last.json["max_tokens"] == 5


def test_a_speech_model_gets_no_thinking_budget(gateway, provider, one_agent):
    step = one_agent(gateway(policy={"thinking": "high"}), dialect="gemini", model=SPEECH).ask("Say hello.")
    assert provider.last.body == step.sent


@pytest.mark.parametrize(
    ("to", "thinking", "effort", "sent", "is_lowered"),
    [
        ("claude-sonnet-4-5", None, "high", ({"type": "disabled"}, None), False),
        ("claude-opus-5-6", None, "high", (None, {"effort": "high"}), False),
        ("claude-opus-4-8", {"type": "disabled"}, "low", ({"type": "disabled"}, {"effort": "low"}), False),
        ("claude-opus-4-8", {"type": "adaptive"}, "max", ({"type": "adaptive"}, {"effort": "high"}), True),
    ],
)
def test_a_reroute_keeps_effort_and_thinking_apart(
    gateway, provider, one_agent, to, thinking, effort, sent, is_lowered
):
    extra = {"output_config": {"effort": effort}, **({"thinking": thinking} if thinking else {})}
    served = gateway(policy={"routes": [{"to": f"anthropic/{to}"}]})
    step = one_agent(served, dialect="messages", model="claude-opus-4-7", sdk=False, extra=extra).ask("Hi")
    assert (provider.last.json.get("thinking"), provider.last.json.get("output_config")) == sent
    assert ("thinking_lowered" in step.flags) == is_lowered


def test_log_probabilities_are_not_asked_for_beside_thinking(ask, provider):
    include = ["reasoning.encrypted_content", "message.output_text.logprobs"]
    ask("gpt-5.1", "responses", "high", extra={"top_logprobs": 2, "include": include})
    assert provider.last.json["include"] == include[:1]


@pytest.mark.parametrize(("dollars", "budget"), [(0.25, 1024), (0.5, 24_576)])
def test_a_chosen_thinking_budget_gives_way_only_to_a_refusal(gateway, provider, one_agent, dollars, budget):
    served = gateway(policy={"thinking": "high", "budgets": {"key": {"max_usd_per_day": dollars}}})
    step = one_agent(served, dialect="messages", model="claude-sonnet-4-5", max_tokens=64_000, sdk=False).ask("Hi")
    assert (step.status, provider.last.json["thinking"]["budget_tokens"]) == (200, budget)
    assert ("thinking_lowered" in step.flags) == (budget == 1024)
