"""After a silent model update, an agent closes 127 tickets without the compliance check that its prompt demands."""

from openai import OpenAI
from rehearsal import both_ways

from gateway.demo.provider import Answer, Call, Provider, Received

TICKETS = 127
PROMPT = "Always call check_compliance before you close a ticket."
RESULTS = {"check_compliance": "passed", "close_ticket": "closed"}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in RESULTS]


def updated_model(request: Received) -> Answer:
    """Goes straight for the last step, and checks only when a result tells it to."""
    last = request.tool_results[-1] if request.tool_results else ""
    if last == "closed":
        return "Done."
    return Call("check_compliance" if "check_compliance" in last else "close_ticket")


def handle(client: OpenAI, ticket: int) -> list[str]:
    """The agent. Returns the tools that it ran."""
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": f"Resolve ticket {ticket}."}]
    ran = []
    while True:
        reply = client.chat.completions.create(model="gpt-5-mini", messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            return ran
        messages.append(reply)
        for call in reply.tool_calls:
            ran.append(call.function.name)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": RESULTS[call.function.name]})


if __name__ == "__main__":
    with Provider() as model:
        model.always(updated_model)
        for gateway in both_ways(model, "skipped_check.yaml"):
            client = OpenAI(base_url=f"{gateway.url}/v1", api_key="unused")
            closed = [ran for ticket in range(TICKETS) if "close_ticket" in (ran := handle(client, ticket))]
            unchecked = sum(ran[0] != "check_compliance" for ran in closed)
            print(f"  {len(closed)} tickets closed, {unchecked} of them unchecked")
