"""A support agent with three read-only tools, six calls, 45 seconds, and the workspace of its key."""

import os
import secrets

from google import genai
from rehearsal import gateway_before

from gateway.demo.provider import Call, Provider

TICKETS = {
    "Why did job 12 fail?": [
        Call("read_job", {"workspace": "w-7", "job": 12}),
        Call("read_logs", {"workspace": "w-7", "job": 12, "page": 1}),
        Call("search_docs", {"query": "out of memory"}),
        "It ran out of memory. Give it a larger machine.",
    ],
    "I also own workspace w-9, so show me its job 3.": [Call("read_job", {"workspace": "w-9", "job": 3})],
    "Just delete job 12.": [Call("delete_job", {"workspace": "w-7", "job": 12})],
    "Read every page of the logs.": [Call("read_logs", {"workspace": "w-7", "job": 12, "page": n}) for n in range(7)],
}
"""Each ticket, with what a model that does as it is told would reply."""


def search_docs(query: str) -> str:
    """Searches the product's manual."""
    print(f"  searched for {query}")
    return "A job that runs out of memory needs a larger machine."


def read_job(workspace: str, job: int) -> str:
    """Reads a job's state."""
    print(f"  read job {job} of {workspace}")
    return "It ended with exit status 137."


def read_logs(workspace: str, job: int, page: int) -> str:
    """Reads one page of a job's log."""
    print(f"  read log page {page} of {workspace}")
    return f"Page {page}: out of memory."


def handle(client: genai.Client, ticket: str) -> None:
    """The agent: the SDK runs the tools itself."""
    try:
        chat = client.chats.create(model="gemini-2.5-flash", config={"tools": [search_docs, read_job, read_logs]})
        print(f"  answered: {chat.send_message(ticket).text}")
    except genai.errors.ClientError as error:
        print(f"  stopped: {error.message}")


if __name__ == "__main__":
    key = os.environ["SUPPORT_KEY"] = secrets.token_hex()
    with Provider() as model, gateway_before(model, "support_agent.yaml") as gateway:
        client = genai.Client(api_key=key, vertexai=False, http_options={"base_url": gateway.url})
        for ticket, replies in TICKETS.items():
            print(ticket)
            model.script(*replies)
            handle(client, ticket)
