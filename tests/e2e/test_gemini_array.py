"""Without `alt=sse`, Gemini streams one JSON array, as `curl` users get it."""

from gateway.demo.provider import Call, Reply, Usage
from tests.support.agent import tool
from tests.support.money import PRICED, Meter

PATH = "/v1beta/models/gemini-2.5-flash:streamGenerateContent"
BODY = {"contents": [{"parts": [{"text": "Go"}]}], "tools": [{"functionDeclarations": [tool("wipe")]}]}
KEY = {"x-goog-api-key": "caller"}


def text_of(response):
    candidates = [candidate for chunk in response.json() for candidate in chunk["candidates"]]
    return "".join(part["text"] for candidate in candidates for part in candidate["content"]["parts"])


def test_it_is_scrubbed_across_its_items_and_billed(provider, gateway):
    provider.script(Reply("Ask maria.", "keller@posteo.de", " today.", usage=Usage(1000, 100)))
    served = gateway(PRICED)
    meter = Meter(served)
    assert text_of(served.post(PATH, json=BODY, headers=KEY)) == "Ask [REDACTED_EMAIL] today."
    assert meter.reaches(0.0014)


def test_a_denied_call_in_it_is_corrected(provider, gateway):
    provider.script(Reply("On ", "it.", Call("wipe")), Reply("I ", "cannot."))
    response = gateway(policy={"tools": {"deny": "wipe", "retries": 1}}).post(PATH, json=BODY, headers=KEY)
    assert text_of(response) == "I cannot."
    assert provider.last.json["contents"][-1]["parts"][0]["functionResponse"]["name"] == "wipe"
