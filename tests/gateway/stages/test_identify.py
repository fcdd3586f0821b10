import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.demo.provider import Call, Failure, Gate, Reply


def search(n=0, **options):
    return Call("search", {"q": f"tides {n}"}, **options)


def test_a_tool_loop_is_one_run_and_a_user_message_starts_the_next(provider, shared_gateway, agent):
    provider.script(search(1), search(2), Reply("At noon."), Reply("You are welcome."))
    a = agent(shared_gateway(), tools=["search"])
    steps = a.run("When is high tide?")
    assert [step.refusal for step in steps] == [None] * 3
    assert len({step.run for step in steps}) == 1
    assert a.ask("Thanks").run != steps[0].run


@pytest.mark.parametrize("call_id", [None, "call_1"])
def test_runs_that_open_alike_stay_apart(provider, shared_gateway, raw_agent, call_id):
    provider.always(lambda request: search(id=call_id))
    agents = [raw_agent(shared_gateway(), tools=["search"], system=f"{call_id} {raw_agent.stream}") for _ in range(3)]
    runs = {a.ask("Go").run for a in agents}
    assert len(runs) == 3
    for _ in range(2):
        assert {a.send_results("ok").run for a in agents} == runs


def test_a_run_survives_a_changed_system_prompt_and_an_edited_history(provider, shared_gateway, raw_agent):
    provider.script(search(11), search(12), search(13))
    a = raw_agent(shared_gateway(), tools=["search"], system="It is 10:00.")
    run = a.ask("Go on").run
    a.system = "It is 10:01."
    assert a.send_results("ok").run == run
    a.history[0] = a.wire.user("Go on, please")
    assert a.send_results("ok").run == run


def test_a_retried_step_stays_in_its_run(provider, shared_gateway, raw_agent):
    provider.script(search(21), Failure(400), search(22))
    a = raw_agent(shared_gateway(), tools=["search"])
    run = a.ask("Retry").run
    assert a.send_results("ok").status == 400
    assert a.step().run == run


def test_a_named_run_holds_every_message(shared_gateway, raw_agent):
    a = raw_agent(shared_gateway(), headers={"x-tidegate-run": "ticket 7"})
    assert [a.ask("One").run, a.ask("Two").run] == ["ticket 7"] * 2


@pytest.mark.parametrize("name", ["r" * 201, ".."], ids=["long", "dots"])
def test_a_run_name_that_could_not_be_looked_up_is_refused(shared_gateway, one_agent, name):
    step = one_agent(shared_gateway(), headers={"x-tidegate-run": name}).ask("Hi")
    assert (step.status, step.code) == (400, "invalid_request")


def test_another_caller_cannot_continue_a_run(provider, shared_gateway, raw_agent):
    provider.script(search(31), search(32))
    a = raw_agent(shared_gateway(), tools=["search"])
    run = a.ask("Mine").run
    a.key = "sk-someone-else"
    assert a.send_results("ok").run != run


def test_previous_response_id_continues_the_run(provider, shared_gateway, one_agent):
    provider.script(search(), Reply("Done"))
    a = one_agent(shared_gateway(), dialect="responses", tools=["search"])
    first = a.ask("Go")
    a.history, a.extra = [], {"previous_response_id": first.events[0]["id"]}
    assert a.send_results("ok").run == first.run


def test_claude_codes_sub_agents_reminders_and_side_requests_join_the_run(provider, shared_gateway, one_agent):
    provider.script(search(41), Reply("A title"), Reply("Found it"), search(42), Reply("Done"), Reply("Hello"))
    session = {"x-claude-code-session-id": "s-1"}

    def claude(**options):
        return one_agent(shared_gateway(), dialect="messages", **{"headers": session, "tools": ["search"], **options})

    main = claude()
    run = main.ask("Fix the bug").run
    assert claude(tools=[]).ask("Write a title").run == run
    assert claude(headers={**session, "x-claude-code-agent-id": "a-1"}).ask("Explore").run == run
    assert main.send_results("ok").run == run
    main.history += main.wire.results([(main.steps[-1].calls[0], "ok")], False)
    assert main.ask("<system-reminder>Keep a to-do list.</system-reminder>").run == run
    assert main.ask("Base directory for this skill: /skills/pdf\n\nRead the form.").run == run
    assert main.ask("Now write a test").run != run


def test_a_sub_agent_in_the_background_stays_in_its_run(provider, gateway, one_agent):
    served, session = gateway(), {"x-claude-code-session-id": "s-4"}
    main, sub = (
        one_agent(served, dialect="messages", tools=["search"], headers=session | more)
        for more in ({}, {"x-claude-code-agent-id": "a-1"})
    )
    provider.script("Started.", Call("search"))
    first = main.ask("Explore in the background").run
    sub.ask("Explore")
    second = main.ask("Another question").run
    assert sub.send_results("ok").run == first != second
    assert sub.ask("Explore some more").run == second


@pytest.mark.parametrize("title_comes", ["first", "meanwhile", "last"])
def test_the_call_for_a_title_joins_the_first_run_and_leaves_its_history_alone(
    provider, gateway, one_agent, title_comes
):
    options = {"dialect": "messages", "headers": {"x-claude-code-session-id": "s-3"}}
    started, gate = gateway(), Gate()
    main = one_agent(started, tools=["search"], **options)
    namer = one_agent(started, tools=[], system="You are naming a coding session.", **options)
    provider.always(lambda request: "Done" if request.tool_names else Reply(gate, "A title"))
    with ThreadPoolExecutor() as pool:
        if title_comes == "last":
            main.ask("Fix the bug")
        title = pool.submit(namer.ask, "<session>Fix the bug</session>")
        gate.wait_for()
        if title_comes == "meanwhile":
            main.ask("Fix the bug")
        gate.open()
        run = title.result().run
    if title_comes == "first":
        main.ask("Fix the bug")
    assert main.steps[0].run == run
    assert main.ask("Now write a test").run != run
    main.history = [main.wire.user("This session is being continued from a previous conversation.")]
    assert main.step().run == main.steps[1].run


def test_codex_names_its_run_by_the_root_turn(shared_gateway, one_agent):
    def run_of(turn, **headers):
        headers |= {"session-id": "s-2", "x-codex-turn-metadata": json.dumps({"root_turn_id": turn})}
        return one_agent(shared_gateway(), dialect="responses", headers=headers).ask(f"Go {headers}").run

    child = {"thread-id": "child", "x-codex-parent-thread-id": "s-2"}
    assert run_of("t-1") == run_of("t-1", **child) != run_of("t-2")


@pytest.mark.parametrize(
    ("dialect", "message", "is_a_new_run"),
    [
        ("chat", {"content": [{"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}]}, True),
        ("gemini", {"parts": [{"inlineData": {"mimeType": "audio/wav", "data": "AAAA"}}]}, True),
        ("chat", {"content": [{"type": "file", "file": {"file_data": "AAAA"}}]}, True),
        ("chat", {"content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}, False),
        ("gemini", {"parts": [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]}, False),
    ],
)
def test_a_voice_starts_a_run_but_a_screenshot_does_not(gateway, one_agent, dialect, message, is_a_new_run):
    agent = one_agent(gateway(), dialect=dialect, sdk=False)
    first = agent.ask("Open the settings.")
    agent.history.append({"role": "user", **message})
    assert (agent.step().run != first.run) == is_a_new_run


@pytest.mark.parametrize("role", ["system", "user"])
def test_a_voice_starts_a_run_after_a_note_or_a_photo(gateway, one_agent, role):
    agent = one_agent(gateway(), sdk=False)
    first = agent.ask("Hello.")
    before = "It is ten." if role == "system" else [{"type": "image_url", "image_url": {"url": "data:,"}}]
    audio = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    agent.history += [{"role": role, "content": before}, {"role": "user", "content": [audio]}]
    assert agent.step().run != first.run


def test_a_tools_audio_starts_no_run(gateway, provider, one_agent):
    provider.script(Call("record"), "I hear.")
    agent = one_agent(gateway(), tools=["record"], sdk=False)
    first = agent.ask("Listen.")
    audio = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    agent.history += [*agent.wire.results([(first.calls[0], "Done.")], False), {"role": "user", "content": [audio]}]
    assert agent.step().run == first.run
