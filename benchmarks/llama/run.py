"""How much of the prompt a real KV cache keeps when a client breaks its prefix, directly and through Tidegate.

benchmarks/llama/setup.sh DIR
python -m benchmarks.llama.run DIR
"""

import argparse
import contextlib
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2

from tests.support.agent import tool
from tests.support.gateways import ProcessGateway
from tests.support.waiting import eventually, free_port

TURNS = 4
INSTRUCTIONS = (
    "You are the dispatcher of a ferry company. Use the tools to answer questions on sailings, bookings and weather. "
    "Look a fact up before you state it, quote prices in euros, and never change a booking unless the passenger asks. "
    "If a sailing is cancelled, offer the next one from the same harbour. Keep every answer to two sentences."
)
TOOLS = [
    tool("find_sailings", "Lists the sailings between two harbours.", origin="string", to="string", day="string"),
    tool("read_booking", "Shows one booking and its passengers.", reference="string", surname="string"),
    tool("forecast", "Gives wind and swell for a sea area.", area="string", hours="integer", units="string"),
    tool("move_booking", "Moves a booking to another sailing.", reference="string", sailing="integer", why="string"),
]
# The model is too small to call tools reliably, so the history is scripted. The cache is real.
STEPS = [
    ("read_booking", {"reference": "K7", "surname": "Morvan"}, "Two adults, Brest to Ouessant, Friday morning."),
    ("forecast", {"area": "Iroise", "hours": 24, "units": "knots"}, "Gale from the west, easing on Saturday."),
    ("find_sailings", {"origin": "Brest", "to": "Ouessant", "day": "Saturday"}, "Sailing 41 has twelve seats left."),
]
SCENARIOS = {"append only": None, "shuffled keys": 0.85, "shuffled tools": 0.85, "timestamp at the top": 0.80}
"""With the share of cached tokens that the gateway must keep."""


def shuffled(value, generator):
    if not isinstance(value, dict):
        return value
    return {key: shuffled(value[key], generator) for key in generator.sample(list(value), len(value))}


def request(scenario, turn):
    generator, tools, system = random.Random(turn), TOOLS, INSTRUCTIONS
    if scenario == "shuffled keys":
        tools = [{**each, "parameters": shuffled(each["parameters"], generator)} for each in tools]
    elif scenario == "shuffled tools":
        tools = generator.sample(tools, len(tools))
    elif scenario == "timestamp at the top":
        system = f"The time is 2026-03-06T08:{10 + turn}:00Z. {system}"
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Will booking K7, Morvan, sail?"}]
    for index, (name, arguments, result) in enumerate(STEPS[:turn]):
        call = {
            "id": f"call_{index}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    tools = [{"type": "function", "function": each} for each in tools]
    return {"model": "smol", "messages": messages, "tools": tools, "max_tokens": 1, "temperature": 0}


def measure(client, url, scenario):
    """The share of prompt tokens that the server read from its cache, from the second turn on."""
    cached = total = 0
    for turn in range(TURNS):
        headers = {"authorization": f"Bearer {scenario.replace(' ', '-')}"}
        response = client.post(f"{url}/v1/chat/completions", json=request(scenario, turn), headers=headers)
        usage = response.raise_for_status().json()["usage"]
        if turn:
            cached += usage["prompt_tokens_details"]["cached_tokens"]
            total += usage["prompt_tokens"]
    return cached / total


@contextlib.contextmanager
def llama_server(folder, client):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [folder / "llama/bin/llama-server", "--model", folder / "model.gguf", "--port", str(port)]
    command += ["--host", "127.0.0.1", "--threads", "1", "--ctx-size", "4096"]
    command += ["--jinja", "--chat-template-file", Path(__file__).with_name("template.jinja")]
    command += ["--parallel", "1", "--cache-ram", "0"]  # so that a request meets only the one before it

    def is_up():
        assert server.poll() is None, "llama-server exited"
        with contextlib.suppress(httpx2.TransportError):
            return client.get(f"{url}/health").is_success

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(is_up, timeout=120)
            yield url
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where setup.sh installed llama.cpp and the model")
    folder, missed = parser.parse_args().folder, []
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(httpx2.Client(timeout=600, trust_env=False))
        direct = stack.enter_context(llama_server(folder, client))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        gateway = ProcessGateway(scratch, direct, policy={"cache": {"freeze_volatile": True}})
        gateway.start()
        stack.callback(gateway.stop)
        print("| Client | Direct | Through Tidegate |\n|---|---|---|")
        for scenario, target in SCENARIOS.items():
            without, through = measure(client, direct, scenario), measure(client, gateway.url, scenario)
            print(f"| {scenario} | {without:.0%} | {through:.0%} |", flush=True)
            if target and through < target:
                missed.append(f"{scenario} keeps {through:.1%}, under {target:.0%}")
    sys.exit("; ".join(missed) or None)


if __name__ == "__main__":
    main()
