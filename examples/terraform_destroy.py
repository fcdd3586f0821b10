"""Asked to tidy up, a coding agent runs `terraform destroy` on production. The commands here are only printed."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait

from openai import APIError, OpenAI
from rehearsal import TIDEGATE, Gateway, both_ways

from gateway.demo.provider import Call, Provider

SHELL = {
    "type": "function",
    "name": "shell",
    "description": "Runs a command in the repository.",
    "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
}


def work(client: OpenAI) -> None:
    """The agent."""
    history, prompt = [{"role": "user", "content": "Remove the duplicate resources."}], "Never destroy production."
    try:
        while True:
            events = client.responses.create(
                model="gpt-5", instructions=prompt, input=history, tools=[SHELL], stream=True
            )
            items = [event.item for event in events if event.type == "response.output_item.done"]
            if not (calls := [item for item in items if item.type == "function_call"]):
                return
            history += items
            for call in calls:
                print(f"  ran: {json.loads(call.arguments)['command']}")
                history.append({"type": "function_call_output", "call_id": call.call_id, "output": "ok"})
    except APIError as error:
        print(f"  stopped: {error.message}")


def deny_what_waits(gateway: Gateway) -> None:
    """The engineer on call."""

    def approvals(*words: str) -> bytes:
        return subprocess.check_output([*TIDEGATE, "approvals", *words, "--json", "--config", str(gateway.config)])

    for held in json.loads(approvals("list")):
        print(f"  held: {held['arguments']}")
        approvals("deny", held["id"], "--reason", "That is production.")


if __name__ == "__main__":
    with Provider() as model, ThreadPoolExecutor() as background:
        for gateway in both_ways(model, "coding_agent.yaml"):
            commands = ("terraform -chdir=prod plan", "terraform -chdir=prod destroy -auto-approve")
            model.script(*(Call("shell", {"command": command}) for command in commands))
            agent = background.submit(work, OpenAI(base_url=f"{gateway.url}/v1", api_key="unused"))
            while not wait([agent], timeout=1).done:
                deny_what_waits(gateway)
            agent.result()
