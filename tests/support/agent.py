"""One interface to an agent on any API, streamed or whole, through the real SDK or plain HTTP."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import httpx2

from tests.support.dialects import DIALECTS, ToolCall, parse_sse
from tests.support.sdks import TIMEOUT, Tap, sdk_call, sdk_client


def tool(name, description=None, **properties):
    """A tool definition: `tool("refund", amount="number", note={"type": "string", "maxLength": 80})`."""
    schemas = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in properties.items()}
    parameters = {"type": "object", "properties": schemas, **({"required": list(schemas)} if schemas else {})}
    return {"name": name, "description": description or f"Runs {name}.", "parameters": parameters}


class Refusal(NamedTuple):
    status: int | None  # 200 for an error inside a stream, None if no response came
    code: str | None
    message: str


@dataclass
class Step:
    """One model call. After a refusal, `text` and `calls` hold what had arrived before it."""

    status: int | None
    headers: httpx2.Headers = field(repr=False)
    sent: bytes = field(repr=False)
    raw: bytes = field(repr=False)
    events: list = field(repr=False)  # a whole response is one event
    refusal: Refusal | None = None
    raised: Exception | None = None
    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    finish: str | None = None

    @property
    def code(self):
        return self.refusal.code if self.refusal else None

    @property
    def flags(self):
        return {flag.strip() for flag in self.headers.get("x-tidegate-flags", "").split(",")} - {""}

    @property
    def run(self):
        return self.headers["x-tidegate-run"]

    @property
    def prefix(self):
        return self.headers["x-tidegate-prefix"]


class Agent:
    """Keeps its history in the API's own form and sends all of it at each step. Attributes may change between steps."""

    def __init__(
        self,
        target,
        dialect="chat",
        stream=False,
        *,
        sdk=True,
        key="sk-caller",
        model=None,
        system=None,
        tools=(),
        schema=None,
        max_tokens=None,
        headers=None,
        extra=None,
        retries=0,
    ):
        self.url = getattr(target, "url", target)
        self.dialect, self.stream, self.sdk, self.key, self.retries = dialect, stream, sdk, key, retries
        self.wire = DIALECTS[dialect]
        self.model = model or self.wire.model
        self.system, self.schema, self.max_tokens = system, schema, max_tokens
        self.tools = [tool(each) if isinstance(each, str) else each for each in tools]
        self.headers, self.extra = dict(headers or {}), dict(extra or {})
        self.history = []
        self.steps = []
        self._tap = Tap()
        self._http = httpx2.Client(transport=self._tap, timeout=TIMEOUT)

    @cached_property
    def client(self):
        return sdk_client(self.dialect, self.url, self.key, self._http, self.retries)

    @property
    def received(self):
        """The bytes that have arrived so far, also in the middle of a step."""
        return bytes(self._tap.raw)

    def move_to(self, target):
        """Goes on with the same history at another replica, or after a restart."""
        self.url = getattr(target, "url", target)
        self.__dict__.pop("client", None)

    def close(self):
        self._http.close()

    def ask(self, text):
        self.history.append(self.wire.user(text))
        return self.step()

    def send_results(self, *results, is_error=False):
        """Answers the last step's calls, a result each, and takes the next step."""
        calls = next(step.calls for step in reversed(self.steps) if not step.refusal)
        texts = [result if isinstance(result, str) else json.dumps(result) for result in results]
        self.history += self.wire.results(list(zip(calls, texts, strict=True)), is_error)
        return self.step()

    def run(self, text, results="ok", max_steps=200):
        """Loops until an answer or a refusal, and returns the steps. `results` may be a function of the call."""
        steps = [self.ask(text)]
        while steps[-1].calls and not steps[-1].refusal and len(steps) < max_steps:
            steps.append(self.send_results(*(results(c) if callable(results) else results for c in steps[-1].calls)))
        return steps

    def body(self, text=None):
        """The next request, with one more user message if given. The history stays as it is."""
        kept = self.history
        self.history = kept if text is None else [*kept, self.wire.user(text)]
        body, self.history = self.wire.body(self), kept
        return {**body, **self.extra}

    def step(self):
        """Sends the history as it stands."""
        return self._take(sdk_call(self, self.wire.body(self)) if self.sdk else self._http_call(self.body(), {}))

    def post(self, body, headers=None):
        """Sends exactly these bytes (or this JSON) to the dialect's endpoint, without the SDK."""
        return self._take(self._http_call(body, headers or {}))

    def open(self, body, headers=None):
        """A context manager for a response that is read bit by bit. Leaving it early hangs up."""
        content = json.dumps(body).encode() if isinstance(body, dict | list) else body
        headers = {"content-type": "application/json", **self.wire.auth(self.key), **self.headers, **(headers or {})}
        url = self.url + self.wire.path(self.model, self.stream)
        return self._http.stream("POST", url, content=content, headers=headers)

    def _http_call(self, body, headers):
        with self.open(body, headers) as response:
            response.read()
        response.raise_for_status()
        for event in parse_sse(response.content) if self.stream else [response.json()]:
            if error := _error_in(event):
                raise RuntimeError(error["message"])
            yield event

    def _take(self, call):
        tap, events, raised = self._tap, [], None
        tap.reset()
        try:
            for event in call:
                events.append(event)
        except Exception as error:
            if tap.sent is None:
                raise  # the test's own mistake: nothing was sent
            raised = error
        step = Step(tap.status, tap.headers, tap.sent, bytes(tap.raw), events, raised=raised)
        if raised or any(map(_error_in, events)):
            step.refusal = _refusal(step)
        if events:
            said = self.wire.read(self.wire.assemble(events) if self.stream else events[0])
            step.text, step.reasoning, step.calls, step.finish, echo = said
            if not step.refusal:
                self.history += echo
        self.steps.append(step)
        return step


def _error_in(event):
    flat = event if event.get("type") == "error" else None
    return event.get("error") or (event.get("response") or {}).get("error") or flat


def _refusal(step):
    try:
        streamed = "event-stream" in step.headers.get("content-type", "")
        errors = [_error_in(each) for each in (parse_sse(step.raw) if streamed else [json.loads(step.raw)])]
    except ValueError:
        errors = []
    error = next(filter(None, errors), {})
    reasons = [detail.get("reason") for detail in error.get("details") or []]
    codes = [step.headers.get("x-tidegate-error"), error.get("code"), *reasons, error.get("type"), error.get("status")]
    code = next((code for code in codes if isinstance(code, str)), None)
    return Refusal(step.status, code, error.get("message") or repr(step.raised))


class Agents:
    """What the `agent` fixtures give: `agent(gateway, system=...)` makes an `Agent`."""

    def __init__(self, dialect="chat", stream=False, sdk=True):
        self.dialect, self.stream, self.sdk = dialect, stream, sdk
        self.model = DIALECTS[dialect].model
        self.api = {"messages": "anthropic", "gemini": "gemini"}.get(dialect, "openai")
        self._made = []

    def __call__(self, target, **options):
        self._made.append(Agent(target, **{"dialect": self.dialect, "stream": self.stream, "sdk": self.sdk, **options}))
        return self._made[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for agent in self._made:
            agent.close()
