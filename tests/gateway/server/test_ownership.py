"""Under a provider key that the gateway holds, one key cannot reach what another stored."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gateway.demo.provider import Raw
from tests.support.gateways import providers_at

ALICE, BOB = "the-secret-key-of-alice", "the-secret-key-of-bob-0"
KEYS = {"alice": {"secret": ALICE}, "bob": {"secret": BOB}}


class Files(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.files.append({"id": f"file-{len(self.server.files)}"})
        self.answer(self.server.files[-1])

    def do_GET(self):
        self.answer({"data": self.server.files} if self.path == "/v1/files" else {"path": self.path})

    def answer(self, value):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def files_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.files = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_file_is_seen_fetched_and_used_only_by_the_key_that_uploaded_it(gateway, files_url, one_agent):
    providers = providers_at(files_url, api_key="held-provider-key")
    gw = gateway({"providers": providers, "keys": KEYS}, policy={"passthrough": ["/v1/files*"]})
    alice, bob = ({"authorization": f"Bearer {secret}"} for secret in (ALICE, BOB))
    file = gw.post("/v1/files", headers=alice, content=b"upload").json()

    assert gw.get("/v1/files", headers=alice).json() == {"data": [file]}
    assert gw.get("/v1/files", headers=bob).json() == {"data": []}
    assert gw.get(f"/v1/files/{file['id']}/content", headers=alice).status_code == 200
    assert gw.get(f"/v1/files/{file['id']}/content", headers=bob).headers["x-tidegate-error"] == "not_permitted"
    message = {"role": "user", "content": [{"type": "file", "file": {"file_id": file["id"]}}]}
    assert one_agent(gw, key=BOB).post({"model": "gpt-5", "messages": [message]}).code == "not_permitted"


def test_previous_response_id_belongs_to_the_key_that_made_it(provider, gateway, one_agent):
    gw = gateway({"providers": providers_at(provider.url, api_key="held-provider-key"), "keys": KEYS})
    extra = {"previous_response_id": one_agent(gw, dialect="responses", key=ALICE).ask("Hi").events[0]["id"]}
    assert one_agent(gw, dialect="responses", key=BOB, extra=extra).ask("Go on").code == "not_permitted"
    assert len(provider.requests) == 1
    assert one_agent(gw, dialect="responses", key=ALICE, extra=extra).ask("Go on").status == 200


WRITTEN = {"type": "bash_code_execution_tool_result", "content": {"content": [{"file_id": "file_1"}]}}
CONTAINER = {"container": {"id": "cntr_1"}}
RAN = {"type": "code_interpreter_call", "container_id": "cntr_1"}
SHELL = {"type": "shell_call", "environment": {"type": "container_reference", "container_id": "cntr_1"}}
IN_A_TOOL = {"tools": [{"type": "code_interpreter", "container": "cntr_1"}]}
CITATION = {"type": "container_file_citation", "container_id": "cntr_1", "file_id": "file_1"}
CITED = {"type": "message", "content": [{"type": "output_text", "text": "", "annotations": [CITATION]}]}
CITED_IN_A_STREAM = [
    {"type": "response.output_item.added", "output_index": 0, "item": RAN},
    {"type": "response.output_text.annotation.added", "output_index": 1, "annotation": CITATION},
]
COPIED = {"tools": [{"type": "code_interpreter", "container": {"type": "auto", "file_ids": ["file_1"]}}]}
UPLOAD = {"messages": [{"role": "user", "content": [{"type": "container_upload", "file_id": "file_1"}]}]}


def raw(sent):
    """A list is a stream, which here breaks off."""
    if isinstance(sent, dict):
        whole = {"status": "completed", "stop_reason": "end_turn", **sent}
        return Raw(json.dumps(whole).encode(), headers={"content-type": "application/json"})
    events = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in sent)
    return Raw(events.encode(), headers={"content-type": "text/event-stream"})


@pytest.mark.parametrize(
    ("dialect", "sent", "naming"),
    [
        ("messages", {"content": [], **CONTAINER}, {"container": "cntr_1"}),
        ("messages", [{"type": "message_delta", "delta": CONTAINER}], CONTAINER),
        ("messages", {"content": [WRITTEN]}, UPLOAD),
        ("messages", [{"type": "content_block_start", "index": 0, "content_block": WRITTEN}], UPLOAD),
        ("responses", {"output": [RAN]}, IN_A_TOOL),
        ("responses", {"output": [RAN, CITED]}, COPIED),
        ("responses", CITED_IN_A_STREAM, COPIED),
        ("responses", [{"type": "response.output_item.added", "output_index": 0, "item": SHELL}], IN_A_TOOL),
    ],
)
def test_what_a_replys_code_made_belongs_to_its_key(provider, gateway, one_agent, dialect, sent, naming):
    gw = gateway({"providers": providers_at(provider.url, api_key="held-provider-key", retries=0), "keys": KEYS})
    provider.script(raw(sent))
    one_agent(gw, dialect=dialect, key=ALICE, stream=isinstance(sent, list)).ask("Run it.")
    provider.always(raw({"content": [], "output": []}))

    assert one_agent(gw, dialect=dialect, key=BOB, extra=naming).ask("Read it.").code == "not_permitted"
    assert one_agent(gw, dialect=dialect, key=ALICE, extra=naming).ask("Read it.").status == 200


def test_the_operators_container_and_its_files_stay_open_to_every_key(provider, gateway, one_agent):
    gw = gateway({"providers": providers_at(provider.url, api_key="held-provider-key"), "keys": KEYS})
    provider.always(raw({"output": [RAN, CITED]}))

    for key, naming in ((ALICE, IN_A_TOOL), (ALICE, {}), (BOB, IN_A_TOOL), (BOB, COPIED)):
        assert one_agent(gw, dialect="responses", key=key, extra=naming).ask("Run it.").status == 200
