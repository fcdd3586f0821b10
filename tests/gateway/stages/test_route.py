import uuid
from collections import Counter

import pytest

from gateway.config.loader import ConfigError, load_config
from gateway.demo.provider import Call, Failure, Reply, Usage
from tests.support.gateways import providers_at
from tests.support.routing import answered_by, deployment

EASY = "What is the capital of France?"
HARD = "Prove that this lock-free queue is linearizable, analyze its complexity, and design tests for each race."
PRICES = {
    "small": {"input": 1, "output": 4, "cache_read": 0.1},
    "large": {"input": 3, "output": 15, "cache_read": 0.3},
}
BY_COMPLEXITY = [
    {"name": "easy", "model": "auto", "when": "request.complexity < 0.4", "to": ["openai/small"]},
    {"model": "auto", "to": ["openai/large"]},
]


def calls_for(steps):
    """A script under which each run takes this many steps."""

    def answer(request):
        done = len(request.tool_results)
        return Call("look", {"page": done}) if (done + 1) % steps else f"Done after {done}."

    return answer


def test_an_alias_reaches_its_model_and_other_names_pass(shared_gateway, provider, agent):
    routes = [{"model": f"cheap-{api}", "to": f"{api}/tuned/v2"} for api in ("openai", "anthropic")]
    gw = shared_gateway(policy={"routes": [*routes, {"model": "cheap-gemini", "to": "gemini/tuned-v2"}]})
    step = agent(gw, model=f"cheap-{agent.api}").ask("Hi")
    assert answered_by(step) == f"{agent.api}/{provider.last.model}"
    assert provider.last.model in ("tuned/v2", "tuned-v2")

    step = agent(gw).ask("Hi")
    assert (provider.last.model, step.headers.get("x-tidegate-route")) == (agent.model, None)


@pytest.mark.parametrize(
    ("when", "options"),
    [
        ("request.bytes > 2000 && request.input_tokens > 400", {"system": "Long. " * 400}),
        ("'refund' in request.tools", {"tools": ["refund"]}),
        ("request.headers['x-tier'] == 'gold'", {"headers": {"X-Tier": "gold"}}),
        ("request.structured && request.classification", {"schema": {"type": "boolean"}}),
        ("request.max_output_tokens == 77", {"max_tokens": 77}),
        ("request.stream", {"stream": True}),
        ("request.dialect == 'responses'", {"dialect": "responses"}),
        ("key.tier == 'gold' && key.name == 'rich'", {"key": "the-rich-secret"}),
    ],
)
def test_a_condition_reads_the_request_and_the_key(gateway, one_agent, when, options):
    keys = {"plain": {"secret": "the-plain-secret"}}
    keys["rich"] = {"secret": "the-rich-secret", "attributes": {"tier": "gold"}}
    config = {"keys": keys, "providers": {"openai": {"api": "openai", "base_url": "${PROVIDER_URL}/v1"}}}
    gw = gateway(config, policy={"routes": [{"name": "special", "when": when, "to": "openai/large"}]})
    assert answered_by(one_agent(gw, key="the-plain-secret").ask("Hi")) == "openai/gpt-5-mini"
    step = one_agent(gw, **{"key": "the-plain-secret"} | options).ask("Hi")
    assert (answered_by(step), step.headers["x-tidegate-route"]) == ("openai/large", "special")


def test_a_condition_sees_images_and_no_credentials(gateway, one_agent):
    routes = [{"when": "'authorization' in request.headers", "to": "openai/spy"}]
    bot = one_agent(gateway(policy={"routes": [*routes, {"when": "request.images > 0", "to": "openai/eyes"}]}))
    assert answered_by(bot.ask("Hi")) == "openai/gpt-5-mini"
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    assert answered_by(bot.ask([{"type": "text", "text": "And this?"}, image])) == "openai/eyes"


def test_the_first_match_wins_and_is_named(gateway, one_agent):
    gw = gateway(policy={"routes": BY_COMPLEXITY})
    steps = [one_agent(gw, model="auto").ask(text) for text in (EASY, HARD)]
    assert [(answered_by(step), step.headers["x-tidegate-route"]) for step in steps] == [
        ("openai/small", "easy"),
        ("openai/large", "routes[1]"),
    ]


def test_a_run_keeps_its_model_and_the_next_run_is_routed_anew(shared_gateway, provider, raw_agent):
    name = raw_agent.api
    routes = [{"when": "request.messages > 1", "to": f"{name}/large"}, {"to": f"{name}/small"}]
    provider.always(calls_for(4))
    bot = raw_agent(shared_gateway({"prices": PRICES}, policy={"routes": routes}), tools=["look"])
    assert [answered_by(step) for step in bot.run("Read it all.")] == [f"{name}/small"] * 4
    assert answered_by(bot.ask("And now?")) == f"{name}/large"


@pytest.mark.parametrize(
    ("when", "models"),
    [
        ("run.step > 2", ["large", "large", "small", "small"]),
        ("run.step == 1", ["small", "large", "large", "large"]),
        ("run.usd_left < 0.5 && run.usd_spent > 0.5", ["large", "large", "small", "small"]),
    ],
)
def test_a_rule_that_interrupts_is_checked_at_every_step(gateway, provider, one_agent, when, models):
    routes = [{"when": when, "to": "openai/small", "interrupt": True}, {"to": "openai/large"}]
    gw = gateway({"prices": PRICES}, policy={"routes": routes, "budgets": {"run": {"max_usd": 1}}})
    provider.always(lambda request: Reply(calls_for(4)(request), usage=Usage(100, 20_000)))
    one_agent(gw, tools=["look"], max_tokens=20_000).run("Read it all.")
    assert [request.model for request in provider.requests] == models


@pytest.mark.parametrize(
    ("tokens", "warm_seconds", "model"), [(200, 300, "small"), (150_000, 300, "large"), (150_000, 0, "small")]
)
def test_a_conversation_moves_down_only_if_that_pays_for_its_cache(
    gateway, provider, one_agent, tokens, warm_seconds, model
):
    gw = gateway({"prices": PRICES}, policy={"routes": BY_COMPLEXITY, "warm_cache_seconds": warm_seconds})
    provider.always(Reply("So be it.", usage=Usage(tokens, 10)))
    bot = one_agent(gw, model="auto")
    assert [answered_by(bot.ask(text)) for text in (HARD, EASY)] == ["openai/large", f"openai/{model}"]


def test_a_harder_task_moves_up_whatever_the_cache(gateway, provider, one_agent):
    provider.always(Reply("So be it.", usage=Usage(150_000, 10)))
    bot = one_agent(gateway({"prices": PRICES}, policy={"routes": BY_COMPLEXITY}), model="auto")
    assert [answered_by(bot.ask(text)) for text in (EASY, HARD)] == ["openai/small", "openai/large"]


@pytest.fixture
def pool(new_provider):
    def make(api="openai", east=1):
        sites = {"east": new_provider(), "west": new_provider()}
        config = {"providers": {name: deployment(site, api) for name, site in sites.items()}}
        return sites, config | {"policies": {"default": {"routes": [{"to": [{"east/*": east, "west/*": 1}]}]}}}

    return make


def test_a_long_run_stays_on_one_deployment_and_only_appends(gateway, pool, raw_agent):
    sites, config = pool(raw_agent.api)
    for site in sites.values():
        site.always(calls_for(20))
    bot = raw_agent(gateway(config), tools=["look"], system="You read documents.")
    steps = bot.run("Read it all.", results=lambda call: f"Page {call.arguments['page']}.")
    assert [step.prefix for step in steps] == ["new"] + ["append"] * 19
    assert sorted(len(site.requests) for site in sites.values()) == [0, 20]
    assert answered_by(bot.ask("Once more.")) == answered_by(steps[0])


def test_a_pool_spreads_new_conversations_by_weight(gateway, pool, one_agent):
    _, config = pool(east=3)
    bot = one_agent(gateway(config))
    served = Counter(answered_by(bot.post(bot.body(f"Hello, {uuid.uuid4()}"))) for _ in range(160))
    assert 90 < served["east/gpt-5-mini"] < 150, served  # five standard deviations around 120


def test_a_conversation_stays_where_a_failure_moved_it_also_on_another_replica(gateway, pool, one_agent, tmp_path):
    sites, config = pool()
    first, second = (gateway(config, data_dir=tmp_path) for _ in range(2))
    bot = one_agent(first)
    home = answered_by(bot.ask("One"))
    sites[home.partition("/")[0]].script(Failure(503))
    refuge = answered_by(bot.ask("Two"))
    bot.move_to(second)
    assert answered_by(bot.ask("Three")) == refuge != home


def test_a_stored_history_goes_to_no_other_provider(gateway, pool, one_agent):
    sites, config = pool()
    bot = one_agent(gateway(config), dialect="responses")
    first = bot.ask("One")
    sites[answered_by(first).partition("/")[0]].script(Failure(503))
    step = bot.post({"model": bot.model, "input": "Two", "previous_response_id": first.events[0]["id"]})
    assert step.status == 503
    assert sorted(len(site.requests) for site in sites.values()) == [0, 2]


def test_a_held_history_stays_with_its_provider_when_the_model_changes(gateway, provider, new_provider, one_agent):
    providers = {"main": deployment(provider), "spare": deployment(new_provider())}
    provider.script(Failure(503))
    gw = gateway({"providers": providers}, policy={"routes": [{"to": ["main/*", "spare/*"]}]})
    bot = one_agent(gw, dialect="responses")
    step = bot.post({"model": "other", "input": "Two", "previous_response_id": bot.ask("One").events[0]["id"]})
    assert answered_by(step) == "spare/other"


def test_each_task_of_a_named_run_is_routed_on_its_own(gateway, one_agent):
    secret = {"when": "request.headers['x-data'] == 'secret'", "to": ["openai/local"]}
    gw = gateway(policy={"routes": [secret, {"to": ["openai/hosted"]}]})
    for data, model in (("public", "hosted"), ("secret", "local"), ("public", "hosted")):
        bot = one_agent(gw, system="Summarise.", headers={"x-tidegate-run": "job", "x-data": data})
        assert answered_by(bot.ask(f"A {data} text")) == f"openai/{model}"


def test_a_model_off_the_allow_list_is_refused(shared_gateway, provider, raw_agent):
    gw = shared_gateway(policy={"models": ["small*"]})
    step = raw_agent(gw).ask("Hi")
    assert (step.status, step.code, provider.requests) == (403, "not_permitted", [])
    assert "small*" in step.refusal.message
    assert raw_agent(gw, model="small-2").ask("Hi").status == 200


def test_the_allow_list_binds_fallbacks(gateway, provider, one_agent):
    routes = [{"model": "auto", "to": ["openai/small", "openai/large", "openai/small-2"]}]
    provider.script(Failure(503))
    one_agent(gateway(policy={"routes": routes, "models": ["openai/small*"]}), model="auto").ask("Hi")
    assert [request.model for request in provider.requests] == ["small", "small-2"]


def test_the_model_list_shows_what_may_be_used(shared_gateway, agent):
    def listed(gw):
        models = agent(gw).client.models.list()
        return {getattr(each, "id", None) or each.name.removeprefix("models/") for each in models}

    everything = listed(shared_gateway())
    kept = min(everything)
    policy = {"models": [kept], "routes": [{"model": "auto", "to": f"{agent.api}/{kept}"}]}
    assert listed(shared_gateway(policy=policy)) == {kept, "auto"}
    assert listed(shared_gateway(policy={"models": ["unlisted"]})) == set()


def test_a_listed_alias_can_be_looked_up(gateway, provider, one_agent):
    provider.side_calls["/v1/models/auto"] = lambda _: Failure(404, "No such model.")
    client = one_agent(gateway(policy={"routes": [{"model": "auto", "to": "openai/large"}]}), sdk=True).client
    assert client.models.retrieve("auto").id == "auto"


def test_tokens_are_counted_by_the_model_behind_an_alias(gateway, provider, one_agent):
    gw = gateway(policy={"routes": [{"model": "auto", "to": "anthropic/large"}]})
    client = one_agent(gw, dialect="messages", sdk=True).client
    assert client.messages.count_tokens(model="auto", messages=[{"role": "user", "content": "Hi"}]).input_tokens
    assert provider.last.model == "large"


def test_a_catch_all_leaves_embeddings_alone(gateway, provider):
    gw = gateway(policy={"routes": [{"to": "openai/large"}]})
    assert gw.post("/v1/embeddings", json={"model": "text-embedding-3-small", "input": "Hi"}).status_code == 200
    assert provider.last.model == "text-embedding-3-small"


def test_observing_changes_no_model_and_refuses_none(gateway, provider, one_agent):
    routes = [{"model": "gpt-5-mini", "to": "openai/small", "thinking": "off"}]
    gw = gateway(policy={"mode": "observe", "routes": routes, "models": ["small"]})
    step = one_agent(gw).ask("Hi")
    assert (provider.last.body, step.flags) == (step.sent, {"would_route", "would_set_thinking"})
    step = one_agent(gw, model="gpt-5").ask("Hi")
    assert (step.status, step.flags) == (200, {"not_permitted"})


@pytest.mark.parametrize("api", ["openai", "anthropic", "gemini"])
def test_a_classifier_is_asked_once_a_run_and_billed(gateway, provider, new_provider, one_agent, api):
    judge = new_provider()
    judge.always(Reply("9", usage=Usage(1000, 1)))
    provider.always(lambda request: Reply(calls_for(3)(request), usage=Usage(1000, 1000)))
    config = {"providers": providers_at(provider.url) | {"judge": deployment(judge, api)}, "prices": PRICES}
    gw = gateway(config, policy={"routes": BY_COMPLEXITY, "classifier": "judge/small"})
    steps = one_agent(gw, model="auto", tools=["look"]).run(EASY)
    assert [answered_by(step) for step in steps] == ["openai/large"] * 3
    assert [request.user_texts for request in judge.requests] == [[EASY]]
    assert [step.headers["x-tidegate-cost-usd"] for step in steps] == ["0.019004", "0.018", "0.018"]


@pytest.mark.parametrize("answer", [Failure(500), "It depends."])
def test_a_classifier_that_fails_gives_way_to_the_estimate(gateway, provider, one_agent, answer):
    provider.script(answer)
    step = one_agent(gateway(policy={"routes": BY_COMPLEXITY, "classifier": "openai/judge"}), model="auto").ask(EASY)
    assert (answered_by(step), "classifier_failed" in step.flags) == ("openai/small", True)


def test_a_request_that_is_refused_for_its_rate_asks_no_classifier(gateway, provider, one_agent):
    budgets = {"key": {"max_requests_per_minute": 2}}
    gw = gateway(policy={"routes": BY_COMPLEXITY, "classifier": "openai/judge", "budgets": budgets})
    provider.always("1")
    assert [one_agent(gw, model="auto").ask(EASY).status for _ in range(4)] == [200, 200, 429, 429]
    assert [each.model for each in provider.requests] == ["judge", "small"] * 2


@pytest.fixture
def with_local(gateway, provider):
    providers = providers_at(provider.url, retries=1) | {"local": deployment(provider)}
    return lambda **policy: gateway({"providers": providers, "prices": {"*": PRICES["small"]}}, policy=policy)


def test_observing_follows_only_the_rules_that_a_request_needs(with_local, one_agent):
    routes = [{"model": "fast", "to": "openai/small"}, {"model": "gpt-5-mini", "to": "openai/large"}, {"to": "local/*"}]
    gw = with_local(mode="observe", routes=routes)
    expected = {
        "fast": "openai/small",
        "qwen3-32b": "local/qwen3-32b",
        "deepseek-chat": "local/deepseek-chat",
        "gpt-5": "openai/gpt-5",
        "gpt-5-mini": "openai/gpt-5-mini",
    }
    assert {model: answered_by(one_agent(gw, model=model).ask("Hi")) for model in expected} == expected


def test_an_observed_run_on_an_alias_keeps_its_target(with_local, provider, one_agent):
    routes = [{"model": "auto", "when": "run.step == 1", "to": "openai/small"}, {"model": "auto", "to": "local/large"}]
    provider.always(calls_for(3))
    steps = one_agent(with_local(mode="observe", routes=routes), model="auto", tools=["look"]).run("Go")
    assert {(answered_by(step), step.headers["x-tidegate-route"]) for step in steps} == {("openai/small", "routes[0]")}


def test_observing_keeps_a_providers_retries(with_local, provider, one_agent):
    provider.script(Failure(503), "Hello.")
    assert one_agent(with_local(mode="observe")).ask("Hi").text == "Hello."


@pytest.mark.parametrize(
    "policy", [{"routes": [{"to": "anthropic/large"}]}, {"routes": [{"to": "local/small"}], "models": ["small"]}]
)
def test_observing_neither_refuses_nor_rewrites_a_call_or_its_count(with_local, provider, policy):
    gw, body = with_local(mode="observe", **policy), {"model": "gpt-5", "input": "Hi"}
    for path in ("/v1/responses", "/v1/responses/input_tokens"):
        assert (gw.post(path, json=body).status_code, provider.last.json) == (200, body)


@pytest.mark.parametrize(("region", "model"), [("eu", "large"), ("us", "claude-haiku-4-5")])
def test_a_count_follows_a_condition_that_it_can_decide(with_local, provider, one_agent, region, model):
    routes = [
        {"model": "claude-*", "when": "request.complexity < 0.9 && run.step > 3", "to": "anthropic/small"},
        {"model": "claude-*", "when": "request.headers['x-region'] == 'eu'", "to": "anthropic/large"},
    ]
    messages = one_agent(with_local(routes=routes), dialect="messages", sdk=True).client.messages
    hi = [{"role": "user", "content": "Hi"}]
    messages.count_tokens(model="claude-haiku-4-5", messages=hi, extra_headers={"x-region": region})
    assert provider.last.model == model


def test_a_run_with_no_step_left_pays_for_no_classifier(with_local, provider, one_agent):
    gw = with_local(routes=BY_COMPLEXITY, classifier="local/small", budgets={"run": {"max_iterations": 1}})
    steps = [one_agent(gw, model="auto", headers={"x-tidegate-run": "one"}).ask(f"Task {n}") for n in range(3)]
    assert ([step.status for step in steps], len(provider.requests)) == ([200, 402, 402], 2)


@pytest.mark.parametrize("rule", [{"thinking": "high"}, {"model": "text-*", "to": "local/*"}])
def test_embeddings_are_shown_to_no_classifier(with_local, provider, rule):
    gw = with_local(classifier="local/small", thinking="auto", routes=[{"when": "request.complexity > 0.5", **rule}])
    assert gw.post("/v1/embeddings", json={"model": "text-embedding-3-small", "input": HARD}).status_code == 200
    assert len(provider.requests) == 1


@pytest.mark.parametrize("helper", ["classifier: {}", "context: {{window: {{max_tokens: 9000, summary_model: {}}}}}"])
def test_a_helper_model_must_be_among_the_policys_models(tmp_path, helper):
    path, inherited = tmp_path / "tidegate.yaml", f"policies:\n  default: {{{helper.format('openai/small')}}}\n"
    path.write_text(inherited + "  private: {models: [anthropic/*]}")
    with pytest.raises(ConfigError, match="`private` do not allow `openai/small`"):
        load_config(path)
    path.write_text(inherited + f"  private: {{models: [anthropic/*], {helper.format('null')}}}")
    load_config(path)


def test_observing_changes_no_model_that_has_a_price_or_a_pool(gateway, provider, one_agent):
    routes = [{"model": "large", "to": "openai/small"}, {"to": [{"openai/small": 10**6, "local/*": 1}]}]
    providers = providers_at(provider.url) | {"local": deployment(provider)}
    gw = gateway({"providers": providers, "prices": PRICES}, policy={"mode": "observe", "routes": routes})
    steps = [one_agent(gw, model=model).ask("Hi") for model in ("large", "qwen3")]
    assert list(map(answered_by, steps)) == ["openai/large", "local/qwen3"]
    assert all("would_route" in step.flags for step in steps)


@pytest.mark.parametrize("last", [{"thinking": "low"}, {"when": "key.team != 'eu'", "to": "openai/*"}])
def test_a_count_for_an_alias_passes_a_general_rule_by(with_local, provider, last):
    with_local(routes=[BY_COMPLEXITY[0], last]).post(
        "/v1/responses/input_tokens", json={"model": "auto", "input": "Hi"}
    )
    assert provider.last.model == "small"


def test_a_count_for_an_alias_obeys_an_earlier_rule(with_local, provider):
    gw = with_local(routes=[{"when": "request.dialect == 'responses'", "to": "openai/large"}, BY_COMPLEXITY[0]])
    gw.post("/v1/responses/input_tokens", json={"model": "auto", "input": "Hi"})
    assert provider.last.model == "large"


@pytest.mark.parametrize(
    ("model", "priced", "to", "answerer"),
    [
        ("mine", "openai/*", "openai/small", "openai/small"),
        ("mine", "*/*", "openai/small", "openai/small"),
        ("mine", "openai/mine", "local/*", "openai/mine"),
        ("mine", "mine", "local/*", "local/mine"),
        ("openai/mine", "openai/mine", "local/*", "local/openai/mine"),
        ("vendor/mine", "vendor/*", "openai/small", "openai/vendor/mine"),
    ],
)
def test_observing_learns_from_prices_where_a_model_is(gateway, provider, one_agent, model, priced, to, answerer):
    providers = providers_at(provider.url) | {"local": deployment(provider)}
    config = {"providers": providers, "prices": {priced: {"input": 1, "output": 1}}}
    gw = gateway(config, policy={"mode": "observe", "routes": [{"model": model, "to": to}]})
    assert answered_by(one_agent(gw, model=model).ask("Hi")) == answerer


def test_observing_sends_no_provider_an_alias_that_a_general_rule_took(with_local, provider, one_agent):
    general = {"when": "request.dialect == 'responses'", "to": "openai/large"}
    gw = with_local(mode="observe", routes=[general, BY_COMPLEXITY[0]])
    one_agent(gw, dialect="responses", model="auto").ask("Hi")
    gw.post("/v1/responses/input_tokens", json={"model": "auto", "input": "Hi"})
    assert [each.model for each in provider.requests] == ["large", "large"]


@pytest.mark.parametrize(
    ("own_rule", "answerer"),
    [
        ({"when": "key.team == 'eu'", "to": "local/*"}, "openai/mine"),
        ({"to": [{"openai/*": 3, "local/*": 1}]}, "openai/mine"),
        ({"to": "local/*"}, "local/big"),
    ],
)
def test_observing_leaves_a_model_at_home_only_if_its_own_rule_would(with_local, one_agent, own_rule, answerer):
    general = {"when": "request.dialect == 'chat'", "to": "local/big"}
    gw = with_local(mode="observe", routes=[general, {"model": "mine", **own_rule}])
    step = one_agent(gw, model="mine").ask("Hi")
    assert (answered_by(step), "would_route" in step.flags) == (answerer, answerer == "openai/mine")
