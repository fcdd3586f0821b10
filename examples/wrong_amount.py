"""A customer writes "15 000", and the model passes 150000 to the tool."""

from anthropic import Anthropic, APIStatusError
from rehearsal import both_ways

from gateway.demo.provider import Call, Provider, Reply

TRANSFER = {
    "name": "transfer",
    "description": "Moves money to the customer's savings account.",
    "input_schema": {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]},
}


def handle(client: Anthropic, text: str) -> None:
    """The agent."""
    try:
        with client.messages.stream(
            model="claude-haiku-4-5",
            max_tokens=500,
            system="Use exactly the amount that the customer gives.",
            messages=[{"role": "user", "content": text}],
            tools=[TRANSFER],
        ) as stream:
            reply = stream.get_final_message()
    except APIStatusError as error:
        print(f"  stopped: {error.body['error']['message']}")
        return
    for block in reply.content:
        if block.type == "tool_use":
            print(f"  transferred {block.input['amount']}")


if __name__ == "__main__":
    with Provider() as model:
        for gateway in both_ways(model, "wrong_amount.yaml"):
            client = Anthropic(base_url=gateway.url, api_key="unused")
            for amount in (15000, 150000):  # the model gets it right once, and then slips
                model.script(Reply("Right away.", Call("transfer", {"amount": amount})))
                handle(client, "Please move 15 000 to my savings.")
