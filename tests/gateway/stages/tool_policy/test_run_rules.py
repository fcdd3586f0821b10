"""Rules that depend on what the run has done so far."""

import json

import pytest

from gateway.demo.provider import Call, Reply
from tests.support.agent import tool

TOOLS = ["check_compliance", "lookup", tool("refund", amount="number"), tool("pay", amount="number")]
TOOLS += ["final_result", "Verdict"]
CONFIG = {
    "keys": {
        name: {"secret": f"sk-for-the-{name}", "policy": name} for name in ("default", "required", "patient", "honest")
    },
    "policies": {
        "default": {
            "tools": {
                "rules": [
                    {"tool": "refund", "after": ["check_compliance"]},
                    {"tool": "pay", "grounded": ["amount"]},
                    {"tool": "lookup", "when": "run.tool_calls >= 3"},
                ]
            }
        },
        "required": {"tools": {"require": ["check_compliance"]}},
        "patient": {"tools": {"require": ["check_compliance"], "retries": 1, "answers": "Verdict"}},
        "honest": {"tools": {"phantom_claims": "deny"}},
    },
}
CHECK, REFUND = Call("check_compliance"), Call("refund", {"amount": 5})
CLAIM = "I have checked your account, and all is well."


def findings_of(gateway, run):
    return [each for step in gateway.admin("GET", f"/admin/runs/{run}").json()["timeline"] for each in step["findings"]]


@pytest.fixture
def served(shared_gateway):
    return shared_gateway(CONFIG)


@pytest.fixture
def client(served, raw_agent):
    return lambda policy="default", **options: raw_agent(served, tools=TOOLS, key=f"sk-for-the-{policy}", **options)


def test_after_is_met_by_a_result_in_this_run_only(client, provider):
    agent = client()
    provider.script(CHECK, REFUND, "Done.", REFUND)
    assert agent.run("Refund order 1.")[-1].text == "Done."
    second = agent.ask("Now order 2.")
    assert second.code == "tool_denied" and "only after `check_compliance`" in second.refusal.message


def test_a_check_in_the_same_reply_has_not_returned(client, provider):
    provider.script(Reply(CHECK, REFUND))
    assert client().ask("Refund me.").code == "tool_denied"


@pytest.mark.parametrize("failure", ["Error: the service is down", {"ok": False}])
def test_a_failed_check_does_not_count(client, provider, failure):
    provider.script(CHECK, REFUND)
    assert client().run("Refund me.", lambda _: failure)[-1].code == "tool_denied"


@pytest.mark.parametrize("dialect", ["messages", "gemini"])
def test_nor_does_one_that_the_client_marks_as_failed(client, provider):
    agent = client()
    provider.script(CHECK, REFUND)
    agent.ask("Refund me.")
    assert agent.send_results("no such customer", is_error=True).code == "tool_denied"


def test_a_sub_agents_check_counts_for_its_run(client, provider, dialect, stream):
    run = {"x-tidegate-run": f"ticket-{dialect}-{stream}"}
    provider.script(CHECK, "Cleared.", REFUND, REFUND)
    client(headers=run).run("Check this ticket.")
    assert client(headers=run).ask("Refund this ticket.").code is None
    assert client().ask("Refund this ticket.").code == "tool_denied"


@pytest.mark.parametrize(("amount", "code"), [(15000, None), (150000, "tool_denied"), (99, "tool_denied")])
def test_a_value_is_grounded_by_the_user_and_not_by_the_system_prompt(client, provider, amount, code):
    provider.script(Call("pay", {"amount": amount}))
    assert client(system="For example, pay 99.").ask("Please pay 15 000 today.").code == code


@pytest.mark.parametrize(("amount", "code"), [(1250.5, None), (777, "tool_denied")])
def test_a_result_grounds_what_it_adds_and_not_what_it_repeats(client, provider, amount, code):
    provider.script(Call("lookup", {"n": 777}), Call("pay", {"amount": amount}), "Paid.")
    assert client().run("Pay my invoice.", "Invoice 777 comes to $1,250.50")[-1].code == code


@pytest.mark.parametrize("dialect", ["responses"])
@pytest.mark.parametrize(("amount", "code"), [(15000, None), (150000, "tool_denied")])
def test_the_rules_follow_a_history_that_the_provider_holds(client, provider, amount, code):
    agent = client()
    provider.script(CHECK, Call("lookup"), Reply(REFUND, Call("pay", {"amount": amount})))
    step = agent.ask("Pay 15,000 and refund me.")
    for _ in range(2):
        agent.history, agent.extra = (
            [],
            {"previous_response_id": step.events[-1].get("response", step.events[-1])["id"]},
        )
        step = agent.send_results("fine")
    assert step.code == code


def test_a_condition_reads_the_run(client, provider):
    provider.always(lambda request: Call("lookup", {"page": len(request.tool_results)}))
    assert [step.code for step in client().run("Read on.")] == [None, None, None, "tool_denied"]


def test_calls_count_those_before_them_in_the_same_reply(client, provider):
    provider.script(*(Reply(*(Call("lookup", {"page": n}) for n in range(count))) for count in (3, 4)))
    assert [client().ask("Read on.").code for _ in range(2)] == [None, "tool_denied"]


def test_an_answer_before_a_required_tool_is_withheld(client, provider):
    provider.script("MARKER, all is fine.", CHECK, "All is fine.")
    skipped = client("required").ask("Is it fine?")
    assert (skipped.status, skipped.code) == (403, "tool_denied") and b"MARKER" not in skipped.raw
    assert client("required").run("Is it fine?")[-1].text == "All is fine."


def test_with_retries_the_model_is_sent_to_the_required_tool(client, provider):
    provider.script("All is fine.", CHECK, "Checked and fine.")
    steps = client("patient").run("Is it fine?")
    assert "`check_compliance` must be called" in provider.requests[1].user_texts[-1]
    assert [(step.text, step.prefix) for step in steps[1:]] == [("Checked and fine.", "append")]


def test_a_claim_without_a_call_is_flagged_by_default(shared_gateway, provider, raw_agent):
    plain = shared_gateway()

    def findings(*script):
        provider.script(*script)
        run = raw_agent(plain, tools=TOOLS).run("Is my account fine?")
        return {finding["name"] for finding in findings_of(plain, run[-1].run)}

    assert "phantom_tool_claim" in findings(CLAIM)
    assert "phantom_tool_claim" not in findings(Call("lookup"), CLAIM)
    assert "phantom_tool_claim" not in findings("Shall I check your account?")


def test_a_claim_can_be_denied(client, provider):
    provider.script(CLAIM)
    step = client("honest").ask("Is my account fine?")
    assert step.code == "tool_denied" and b"all is well" not in step.raw


def test_advice_on_tools_becomes_findings(shared_gateway, provider, raw_agent):
    plain = shared_gateway()
    tools = [*(f"tool_{n}" for n in range(20)), tool("vague", " ", q="string")]
    provider.script(Call("tool_0"), Call("tool_1"), "Sorry.")
    errors = {"tool_0": "Error: something went wrong", "tool_1": "Error: order 7 does not exist"}
    steps = raw_agent(plain, tools=tools).run("Try them.", lambda call: errors[call.name])
    assert [(each["name"], each["detail"]["tool"]) for each in findings_of(plain, steps[0].run)] == [
        ("too_many_tools", ""),
        ("missing_description", "vague"),
        ("unbounded_schema", "vague"),
        ("uninformative_error", "tool_0"),
    ]
    assert [step.flags for step in steps] == [{"too_many_tools"}, {"uninformative_error"}, set()]


ANSWER = Call("final_result", {"summary": {"lines": ["Hello", CLAIM]}})


@pytest.mark.parametrize("policy", ["required", "honest"])
def test_an_answer_that_comes_as_a_call_is_judged_as_an_answer(client, provider, policy):
    provider.script(ANSWER, Reply(CHECK, ANSWER), CHECK, ANSWER)
    for _ in range(2):
        step = client(policy).ask("Is all well?")
        assert step.code == "tool_denied" and b"all is well" not in step.raw
    agent = client(policy)
    agent.ask("Is all well?")
    assert [call.name for call in agent.send_results("fine").calls] == ["final_result"]


def test_an_answering_call_that_claims_nothing_and_another_that_does_both_pass(client, provider):
    provider.script(Call("final_result", {"summary": "Hello"}), Call("lookup", {"note": CLAIM}))
    assert [client("honest").ask("Hi").code for _ in range(2)] == [None, None]


def test_a_policy_names_its_own_answering_tools(client, provider):
    provider.script(Call("Verdict"), CHECK, ANSWER)
    names = [call.name for _ in range(2) for call in client("patient").ask("Hi").calls]
    assert names == ["check_compliance", "final_result"]


AS_JSON = json.dumps(ANSWER.arguments)


@pytest.mark.parametrize("answer", [ANSWER, AS_JSON, f"```json\n{AS_JSON}\n```\n"], ids=["call", "text", "fenced"])
def test_a_claim_in_json_counts_unless_it_is_copied_from_the_user(client, provider, answer):
    provider.script(answer, answer, answer)
    assert client("honest").ask(f"Extract the quotation: {CLAIM} Thanks.").code is None
    assert client("honest").ask(json.dumps({"mail": CLAIM.replace(" ", "\n"), "log": "word " * 20_000})).code is None
    assert client("honest").ask("Have you checked my account, and is all well?").code == "tool_denied"


def test_a_claim_in_json_counts_if_it_is_copied_from_an_earlier_runs_result(client, provider):
    agent = client("honest")
    provider.script(Call("lookup"), AS_JSON, AS_JSON)
    assert agent.run("Is Ann's fine?", CLAIM)[-1].code is None
    assert agent.ask("And Bob's?").code == "tool_denied"


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (f"A sample:\n```json\n{AS_JSON}\n```", None),
        (f"```python\nprint('{CLAIM}')\n```", None),
        (f"```json\n{{}}\n```\n{CLAIM}", "tool_denied"),
        (f"```json\n{{}}\n```\n{CLAIM}\n```json\n{{}}\n```", "tool_denied"),
    ],
)
def test_other_answers_with_a_fence_are_prose_and_code(client, provider, answer, code):
    provider.script(answer)
    assert client("honest").ask("Show me.").code == code


def test_the_words_beside_an_answering_call_are_part_of_the_answer(client, provider):
    provider.script(Reply(CLAIM, Call("final_result")))
    assert client("honest").ask("Is all well?").code == "tool_denied"


def test_an_answer_is_not_counted_among_the_calls_before_another(client, provider):
    provider.script(Reply(Call("final_result"), *(Call("lookup", {"page": page}) for page in range(3))))
    assert len(client().ask("Read on.").calls) == 4


def test_an_earlier_answer_backs_no_claim(client, provider):
    agent = client("honest")
    provider.script(Call("final_result", {"summary": 5}), ANSWER)
    agent.ask("Hi")
    assert agent.send_results("`summary` must be text. Try again.").code == "tool_denied"
