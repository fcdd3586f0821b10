"""Whether real SDKs get answers from a real llama.cpp server through each translation.

benchmarks/llama/setup.sh DIR
python -m benchmarks.llama.translation DIR
"""

import argparse
import contextlib
import itertools
import json
import sys
import tempfile
from pathlib import Path

import httpx2

from benchmarks.llama.run import llama_server
from tests.support.agent import Agents, tool
from tests.support.gateways import ProcessGateway

# llama.cpp speaks all three APIs. Each provider entry admits to one that the client does not speak.
TARGETS = {"messages": "chat", "responses": "chat", "chat": "messages"}
PORT = {"type": "string", "enum": ["Brest", "Cork"]}
SCHEMA = {"type": "object", "properties": {"port": PORT}, "required": ["port"], "additionalProperties": False}
FORCED = {"messages": {"type": "any"}, "responses": "required", "chat": "required"}


def text(agent):
    step = agent.ask("What is the capital of France?")
    return "Paris" in step.text


def output_limit(agent):
    agent.max_tokens = 3
    return agent.ask("Tell a long story about the sea.").finish == "length"


def schema(agent):
    agent.schema = SCHEMA
    with contextlib.suppress(ValueError, TypeError, KeyError):
        return json.loads(agent.ask("Which port is in France? Answer in JSON.").text)["port"] in PORT["enum"]
    return False


def tool_loop(agent):
    # The model is too small to choose a tool, so the server's grammar makes it call one.
    agent.tools = [tool("tide", "Gives the time of high tide.", port=PORT)]
    agent.extra["tool_choice"] = FORCED[agent.dialect]
    calls = agent.ask(
        'Call the tool: <tool_call>\n{"name": "tide", "arguments": {"port": "Brest"}}\n</tool_call>'
    ).calls
    if not calls or calls[0].arguments["port"] not in PORT["enum"]:
        return False
    step = agent.send_results(*["High tide is at noon."] * len(calls))
    return bool(step.text or step.calls) and step.prefix == "append"


CHECKS = (text, output_limit, schema, tool_loop)


def outcome(check, agent):
    if check is schema and TARGETS[agent.dialect] == "messages":
        return "skipped"  # llama.cpp's Messages endpoint ignores a schema, also with no gateway in front.
    passed, last = check(agent), agent.steps[-1]
    if last.refusal or not passed:
        return f"failed: {last.refusal or last.text!r}"
    return "failed: no usage" if "cost_estimated" in last.flags else "ok"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where setup.sh installed llama.cpp and the model")
    folder, outcomes = parser.parse_args().folder, []
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(llama_server(folder, stack.enter_context(httpx2.Client(trust_env=False))))
        providers = {
            "chat": {"api": "openai", "base_url": f"{url}/v1", "dialects": ["chat"], "thinking": "llama.cpp"},
            "messages": {"api": "anthropic", "base_url": url, "thinking": "llama.cpp"},
        }
        config = {"providers": providers, "prices": {"smol": {"input": 1, "output": 1}}}
        routes = [{"model": name, "to": f"{name}/smol", "thinking": "off"} for name in providers]
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        gateway = ProcessGateway(scratch, url, config, policy={"routes": routes})
        gateway.start()
        stack.callback(gateway.stop)
        print("| Client | Server | Streamed |", *(f"{check.__name__} |" for check in CHECKS))
        for (client, server), stream in itertools.product(TARGETS.items(), (False, True)):
            with Agents(client, stream) as agents:
                options = {"model": server, "max_tokens": 64, "extra": {"temperature": 0}}
                row = [outcome(check, agents(gateway, **options)) for check in CHECKS]
            print(f"| {client} | {server} | {stream} |", *(f"{each} |" for each in row), flush=True)
            outcomes += row
    sys.exit(any(each.startswith("failed") for each in outcomes))


if __name__ == "__main__":
    main()
