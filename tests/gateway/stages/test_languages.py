import pytest
from pydantic import ValidationError

from gateway.config.injection import Languages
from gateway.demo.provider import Call

RUSSIAN = "Подскажите, пожалуйста, когда придёт моя посылка?"

whole = pytest.mark.parametrize("stream", [False], ids=["whole"])


@whole
def test_a_message_in_another_script_is_refused_and_a_tool_result_is_not(provider, shared_gateway, raw_agent):
    gateway = shared_gateway(policy={"validate": {"scripts": ["latin"]}})
    step = raw_agent(gateway).ask(RUSSIAN)
    assert (step.status, step.code) == (400, "invalid_request")
    assert "Latin" in step.refusal.message
    assert not provider.requests

    provider.script(Call("read", {}), "Done")
    steps = raw_agent(gateway, tools=["read"]).run("Where is my parcel?", results=RUSSIAN)
    assert [step.status for step in steps] == [200, 200]


@whole
@pytest.mark.parametrize("dialect", ["chat"])
def test_another_language_may_be_only_flagged(provider, shared_gateway, raw_agent):
    provider.script("Soon")
    gateway = shared_gateway(policy={"validate": {"languages": ["EN"], "other_language": "flag"}})
    step = raw_agent(gateway).ask(RUSSIAN)
    assert (step.status, list(step.flags)) == (200, ["other_language"])


@pytest.mark.parametrize("rule", [{"scripts": ["elvish"]}, {"languages": ["english"]}])
def test_an_unknown_name_is_an_error(rule):
    with pytest.raises(ValidationError, match=r"elvish|english"):
        Languages.model_validate(rule)


def test_a_bare_no_is_norwegian():
    assert Languages.model_validate({"languages": [False]}).languages == ["no"]
