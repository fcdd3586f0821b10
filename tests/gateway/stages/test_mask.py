import json

import pytest

from gateway.demo.provider import Call, Hangup, Reasoning, Reply, cut
from policies.pii.masking import PLACEHOLDER

MAIL = "maria.keller@posteo.de"
PHONE = "+49 30 901820"
PASSWORD = "tr0ub4dor&3"
MASK = {"pii": {"mask": True}}


def placeholders(request):
    return PLACEHOLDER.findall(request.prompt)


@pytest.mark.usefixtures("deltas_apart")
def test_values_go_up_as_placeholders_and_come_back(shared_gateway, provider, agent):
    provider.script(
        lambda got: Reply(Reasoning("Look it up."), Call("find", cut(json.dumps({"by": placeholders(got)[0]}), 3))),
        lambda got: Reply(*cut(f"Call {placeholders(got)[-1]} or write to {placeholders(got)[0]}", 2)),
        "You are welcome.",
    )
    user = agent(shared_gateway(policy=MASK), tools=["find"])
    first, second = user.run(f"Find {MAIL}", {"phone": PHONE})
    last = user.ask("Thanks.")
    assert first.calls[0].arguments == {"by": MAIL}
    assert second.text == f"Call {PHONE} or write to {MAIL}"
    assert "pii_masked" in first.flags and last.prefix == "append"
    assert not any(b"keller" in got.body or b"30 901820" in got.body for got in provider.requests)
    assert len(set(placeholders(provider.last))) == 2
    one, two, three = (got.prompt for got in provider.requests)
    assert two.startswith(one) and three.startswith(two)


def test_the_system_prompt_and_an_imported_history_are_masked(shared_gateway, provider, one_agent):
    user = one_agent(shared_gateway(policy=MASK), system=f"The customer is {MAIL}.")
    user.history += [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": f"Is it still {PHONE}?"}]
    user.ask("Yes.")
    user.ask("Go on.")
    assert [len(placeholders(got)) for got in provider.requests] == [2, 2]
    assert provider.last.prompt.startswith(provider.requests[0].prompt)


def test_keys_share_neither_placeholders_nor_values(shared_gateway, provider, one_agent):
    gateway = shared_gateway(policy=MASK)
    for key in ("sk-one", "sk-one", "sk-two"):
        one_agent(gateway, key=key, headers={"x-tidegate-run": "same"}).ask(f"I am {MAIL}")
    one, again, two = (placeholders(got)[0] for got in provider.requests)
    assert one == again != two
    provider.script(f"It is {one}.")
    assert (
        one_agent(gateway, key="sk-two", headers={"x-tidegate-run": "same"}).ask(f"Say {one}").text == f"It is {one}."
    )


def test_a_restored_password_stays_masked_without_its_label(shared_gateway, provider, one_agent):
    provider.script(lambda got: Call("login", {"with": placeholders(got)[0]}), "Done.")
    steps = one_agent(shared_gateway(policy=MASK), tools=["login"]).run(
        f"My password is {PASSWORD}", f"Took\n{PASSWORD}"
    )
    assert steps[0].calls[0].arguments == {"with": PASSWORD}
    assert b"tr0ub4dor" not in provider.last.body


def test_a_placeholder_is_not_taken_for_a_password(shared_gateway, provider, one_agent):
    provider.script(lambda got: f"Your password: {placeholders(got)[0]}")
    user = one_agent(shared_gateway(policy={"pii": {"mask": True, "action": "block", "exempt": "none"}}))
    assert user.ask(f"My password is {PASSWORD}").text == f"Your password: {PASSWORD}"


def test_what_the_model_wrote_itself_goes_back_unchanged(shared_gateway, provider, one_agent):
    provider.script(Reply(Call("send", {"to": MAIL}), Reasoning("Signed.")), "Sent.")
    one_agent(shared_gateway(policy=MASK), dialect="messages", tools=["send"]).run("Send it.")
    assert provider.last.history[1]["content"][0]["input"] == {"to": MAIL}


def test_json_results_stay_json(shared_gateway, provider, raw_agent):
    provider.script(Call("find"), "Found.")
    result = {"card": 4539148803436467, "note": f"a\n{MAIL}"}
    raw_agent(shared_gateway(policy=MASK), tools=["find"]).run("Find it.", result)
    sent = json.loads(provider.last.tool_results[0])
    assert PLACEHOLDER.fullmatch(sent["card"]) and PLACEHOLDER.fullmatch(sent["note"][2:])


def test_a_history_that_the_provider_holds_is_restored(shared_gateway, provider, one_agent):
    user = one_agent(shared_gateway(policy=MASK), dialect="responses")
    first = user.ask(f"I am {MAIL}")
    provider.script(f"You are {placeholders(provider.last)[0]}.")
    user.history, user.extra = [], {"previous_response_id": first.events[0]["id"]}
    assert user.ask("Who am I?").text == f"You are {MAIL}."


def test_masking_holds_across_a_restart_and_nothing_rests_in_the_clear(gateway, provider, one_agent):
    server = gateway(policy=MASK)
    user = one_agent(server)
    user.ask(f"I am {MAIL}")
    server.restart()
    provider.script(lambda got: placeholders(got)[0])
    assert user.ask("Who am I?").text == MAIL
    assert b"keller" not in provider.last.body
    assert not any(b"keller" in path.read_bytes() for path in server.data_dir.rglob("*") if path.is_file())


def test_only_the_listed_types_are_masked(shared_gateway, provider, one_agent):
    one_agent(shared_gateway(policy={"pii": {"mask": ["phone"]}})).ask(f"{MAIL}, {PHONE}")
    assert provider.last.user_texts == [f"{MAIL}, {placeholders(provider.last)[0]}"]


def test_observing_masks_nothing(shared_gateway, provider, one_agent):
    step = one_agent(shared_gateway(policy=MASK | {"mode": "observe"})).ask(f"I am {MAIL}")
    assert provider.last.body == step.sent and "pii_masked" in step.flags


GEMINI_TEXT = {"parts": [{"text": MAIL}]}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/embeddings", {"model": "text-embedding-3-small", "input": ["tides", MAIL]}),
        ("/v1beta/models/gemini-embedding-001:batchEmbedContents", {"requests": [{"content": GEMINI_TEXT}]}),
        ("/v1/responses/compact", {"model": "gpt-5", "input": MAIL}),
        ("/v1/responses/input_tokens", {"model": "gpt-5", "input": MAIL}),
        ("/v1/messages/count_tokens", {"model": "claude-haiku-4-5", "messages": [{"role": "user", "content": MAIL}]}),
        ("/v1beta/models/gemini-2.5-flash:countTokens", {"contents": [GEMINI_TEXT]}),
        ("/v1beta/models/gemini-2.5-flash:countTokens", {"generateContentRequest": {"contents": [GEMINI_TEXT]}}),
    ],
)
def test_other_calls_that_carry_text_are_masked(shared_gateway, provider, path, body):
    shared_gateway(policy=MASK).post(path, json=body, headers={"authorization": "Bearer sk-caller"})
    assert json.loads(PLACEHOLDER.sub(MAIL, provider.last.body.decode())) == body
    assert b"keller" not in provider.last.body


@pytest.mark.parametrize("body", [b"[]", b"{", b'{"model": "claude-haiku-4-5", "messages": 3}'])
def test_a_count_that_cannot_be_masked_is_refused(shared_gateway, provider, body):
    response = shared_gateway(policy=MASK).post("/v1/messages/count_tokens", content=body, headers={"x-api-key": "k"})
    assert response.status_code == 400 and not provider.requests


def test_a_large_list_of_objects_to_embed_is_masked_each_time(shared_gateway, provider):
    body = {"model": "text-embedding-3-small", "input": [{"text": f"Write to {MAIL}. " + "More. " * 4000}]}
    for _ in range(2):
        assert shared_gateway(policy=MASK).post("/v1/embeddings", json=body).status_code == 200
        assert MAIL.encode() not in provider.last.body


def test_a_password_is_masked_without_its_label_in_a_count_and_in_an_unknown_history(shared_gateway, provider):
    said = [("user", f"My password is {PASSWORD}"), ("assistant", f"I ran login ann {PASSWORD}"), ("user", "Go on")]
    body = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": [{"role": a, "content": b} for a, b in said]}
    for path in ("/v1/messages/count_tokens", "/v1/messages"):
        assert shared_gateway(policy=MASK).post(path, json=body, headers={"x-api-key": "sk-caller"}).is_success
        assert b"tr0ub4dor" not in provider.last.body


def test_a_value_that_trimming_brings_out_of_html_is_masked(shared_gateway, provider, one_agent):
    page = f"<html><body><p>Write to {MAIL.replace('@', '&#64;')}</p>{'<p>The tide is in.</p>' * 300}</body></html>"
    provider.script(Call("fetch"), "Done.")
    one_agent(shared_gateway(policy={**MASK, "context": {"trim": {"max_tokens": 300}}}), tools=["fetch"]).run(
        "Go", page
    )
    assert placeholders(provider.last) and b"keller" not in provider.last.body


@pytest.mark.parametrize(("later", "prefix_holds"), [({}, True), ({**MASK, "mode": "observe"}, False)])
def test_no_tool_gets_a_placeholder_once_masking_has_ended(gateway, provider, one_agent, later, prefix_holds):
    served = gateway(policy=MASK)
    user = one_agent(served, tools=["send"])
    user.ask(f"I am {MAIL}")
    served.write_config(policy=later)
    served.restart()
    provider.always(lambda got: Call("send", {"to": got.user_texts[0].removeprefix("I am ")}))
    assert [step.calls[0].arguments for step in user.run("Mail me", max_steps=3)] == [{"to": MAIL}] * 3
    assert provider.last.prompt.startswith(provider.requests[0].prompt) is prefix_holds


def test_a_password_that_is_a_word_is_masked_only_under_its_label(shared_gateway, provider, one_agent):
    user = one_agent(shared_gateway(policy=MASK))
    assert "pii_masked" in user.ask("POSTGRES_PASSWORD=postgres").flags
    user.ask("docker pull postgres:16")
    assert provider.last.user_texts[-1] == "docker pull postgres:16"


@pytest.mark.parametrize(
    ("output", "answer"),
    [({}, '{{"v": "{}"}}'), ({}, 'Here:\n```\n[1,\n"is {}"]\n```'), ({"schema": {"type": "string"}}, '"{}"')],
)
@pytest.mark.usefixtures("deltas_apart")
def test_a_restored_value_keeps_json_valid_without_a_schema_in_the_request(
    shared_gateway, provider, one_agent, stream, output, answer
):
    provider.script(lambda got: Reply(*cut(answer.format(placeholders(got)[0]), 2)))
    user = one_agent(shared_gateway(policy={**MASK, "output": output}), stream=stream)
    assert user.ask(r"My password: Xk9\qT4z!77b").text == answer.format(r"Xk9\\qT4z!77b")


@pytest.mark.parametrize("schema", [None, {"type": "object"}])
@pytest.mark.parametrize("words", ['[Note] Yes, "@".', '{"a": 1}\nexport PW="@"', '["Guide"](@)', '{ echo "@"; }'])
def test_a_value_restored_into_prose_is_not_escaped(shared_gateway, provider, one_agent, words, schema):
    provider.script(lambda got: words.replace("@", placeholders(got)[0]))
    step = one_agent(shared_gateway(policy=MASK), schema=schema).ask(r"My password: Xk9\qT4z!77b")
    assert step.text == words.replace("@", r"Xk9\qT4z!77b")


def test_a_masked_prefill_and_its_continuation_are_valid_json(shared_gateway, provider, one_agent):
    provider.script(lambda got: f'"{placeholders(got)[0]}"}}')
    schema = {"properties": {"to": {"format": "email"}}}
    user = one_agent(shared_gateway(policy={**MASK, "output": {"action": "block"}}), dialect="messages", schema=schema)
    prefill = f'{{"to": "{MAIL}", "v":'
    user.history = [
        {"role": "user", "content": r"My password: Xk9\qT4z!77b"},
        {"role": "assistant", "content": prefill},
    ]
    assert json.loads(prefill + user.step().text) == {"to": MAIL, "v": r"Xk9\qT4z!77b"}


@pytest.mark.parametrize(
    ("said", "turn", "kept"),
    [
        (r"My password: Xk9\qT4z!77b", r'{"v": "Xk9\\qT4z!77b", "w', '{"v": "PII_SECRET_'),
        ("My password: postgres", "Start the postgres service.", "Start the postgres service."),
        ("".join(f"passport number X{4829000 + n}\n" for n in range(300)), "Use X4829299.", "Use PII_GOV_ID_"),
    ],
    ids=["escaped", "a word", "the latest of many"],
)
def test_which_values_are_masked_in_a_turn_with_no_record(shared_gateway, provider, one_agent, said, turn, kept):
    user = one_agent(shared_gateway(policy=MASK))
    user.history += [{"role": "user", "content": said}, {"role": "assistant", "content": turn}]
    user.ask("Go on.")
    assert provider.last.history[1]["content"].startswith(kept)


@pytest.mark.parametrize(("rule", "status"), [({"format": "email"}, 200), ({"pattern": "^PII_"}, 422)])
def test_a_contract_judges_the_restored_value(shared_gateway, provider, one_agent, rule, status):
    provider.script(lambda got: f'```json\n["{placeholders(got)[0]}"]\n```')
    user = one_agent(shared_gateway(policy={**MASK, "output": {"action": "block"}}), schema={"items": rule})
    assert user.ask(f"I am {MAIL}").status == status


@pytest.mark.parametrize("dialect", ["chat", "messages"])
@pytest.mark.parametrize("steps_between", [0, 1])
def test_a_reply_that_broke_off_goes_back_masked(shared_gateway, provider, one_agent, dialect, steps_between):
    provider.script(
        *["Noted."] * steps_between,
        lambda got: Reply(f"I will use {placeholders(got)[0]} for that, and then for more ", Hangup()),
    )
    user = one_agent(shared_gateway(policy=MASK), dialect=dialect, stream=True)
    step = user.ask("My passport number is X4829173")
    step = user.ask("Book it.") if steps_between else step
    assert "X4829173" in step.text and step.refusal
    user.history.append({"role": "assistant", "content": step.text})
    user.ask("Go on.")
    user.ask("Thanks.")
    assert [b"X4829173" in got.body for got in provider.requests[-2:]] == [False, False]


def test_what_was_redacted_beside_a_restored_value_stays_redacted(shared_gateway, provider, raw_agent):
    provider.script(
        lambda got: Reply("Hello ", placeholders(got)[0], ", the owner is ", "zed@other.io", " as far as I know."),
        lambda got: f"It is {'zed@other.io' if 'zed@other.io' in got.prompt else placeholders(got)[-1]}",
    )
    user = raw_agent(shared_gateway(policy=MASK))
    user.ask(f"I am {MAIL}. Who owns it?")
    assert user.ask("Who?").text == "It is [REDACTED_EMAIL]"
