"""The provider's HTTP server, its script, its record and its bill."""

import asyncio
import os
import socket
import threading
from collections import deque
from collections.abc import Callable
from decimal import Decimal
from typing import Self

from aiohttp import web

from budgets.usage import Usage
from gateway.demo.provider.generation import CHARS_PER_TOKEN, Generation, unique
from gateway.demo.provider.received import Received
from gateway.demo.provider.rendering import JSON, Rendering
from gateway.demo.provider.script import Answer, Failure, Gate, Hangup, Pause, Raw, Reply
from gateway.demo.provider.side_calls import side_call
from gateway.demo.provider.wire import encode, error_body

Scripted = Answer | Callable[[Received], Answer]
GREETING = "Hello from the scripted provider."


class Provider:
    """Listens on loopback from construction; serves in a thread inside `with`, or in the caller's by `serve`."""

    def __init__(self, port: int = 0, *, record: bool = True, caching: bool = False) -> None:
        self.requests: list[Received] = []
        self.side_calls: dict[str, Scripted] = {}
        """Answers by path, in place of the built-in side calls."""
        self.caching = caching
        """Whether the longest prefix shared with an earlier prompt to the same model is reported as cache reads."""
        self._record = record
        self._queue: deque[Scripted] = deque()
        self._default: Scripted = GREETING
        self._script_errors: list[Exception] = []
        self._socket = socket.create_server(("127.0.0.1", port), backlog=4096)
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self.serve, name="scripted-provider", daemon=True)

    def script(self, *answers: Scripted) -> None:
        """Queues answers, one a model call. Each may be a function of the request."""
        self._queue.extend(answers)

    def always(self, answer: Scripted) -> None:
        """Sets the answer for when the queue is empty."""
        self._default = answer

    def reset(self) -> None:
        """Forgets the script and the record, and raises the first error that a scripted function raised."""
        errors, self._script_errors = self._script_errors, []
        self.requests, self.side_calls, self._default, self.caching = [], {}, GREETING, False
        self._queue.clear()
        if errors:
            raise errors[0]

    @property
    def last(self) -> Received:
        return self.requests[-1]

    @property
    def billed(self) -> Usage:
        return Usage(*map(sum, zip(*(each.usage for each in self.requests if each.usage), strict=True)))

    def cost(
        self, input: float, output: float, cache_read: float | None = None, cache_write: float | None = None
    ) -> Decimal:
        """The bill in dollars, at these prices per million tokens."""
        usage = self.billed
        lines = [
            (usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, input),
            (usage.output_tokens, output),
            (usage.cache_read_tokens, input if cache_read is None else cache_read),
            (usage.cache_write_tokens, input if cache_write is None else cache_write),
        ]
        return sum((tokens * Decimal(str(price)) for tokens, price in lines), Decimal()) / 1_000_000

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        if self._script_errors:
            raise self._script_errors[0]

    def stop(self) -> None:
        """Drops every connection and refuses new ones."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()

    def serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = web.Server(self._handle, handler_cancellation=True, access_log=None, auto_decompress=False)
        listener = await self._loop.create_server(server, sock=self._socket, backlog=4096)
        await self._stopping.wait()
        listener.close()
        for connection in server.connections:
            connection.force_close()
        await asyncio.sleep(0)

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        url = http.rel_url
        request = Received(http.method, url.raw_path, url.raw_query_string, http.headers, await http.content.read())
        if self._record:
            self.requests.append(request)
        try:
            return await _send(self._respond(request), request, http)
        except (asyncio.CancelledError, ConnectionError):
            request.hung_up, request.usage_reported = True, False
            raise asyncio.CancelledError from None
        finally:
            request.ended.set()

    def _respond(self, request: Received) -> Raw:
        try:
            if request.dialect:
                return self._play(self._queue.popleft() if self._queue else self._default, request)
            if request.path in self.side_calls:
                return self._play(self.side_calls[request.path], request)
            if (body := side_call(request)) is None:
                return self._play(Failure(404, f"No such endpoint: {request.method} {request.path}"), request)
            request.usage_reported = request.usage is not None and request.api == "openai"
            return Raw(encode(body))
        except Exception as error:
            # Raised again on exit: a failed assertion in a script must not pass for a provider's outage.
            self._script_errors.append(error)
            return self._play(Failure(500, f"The script failed: {error!r}"), request)

    def _play(self, scripted: Scripted, request: Received) -> Raw:
        answer = scripted(request) if callable(scripted) else scripted
        if isinstance(answer, Raw):
            return answer
        if isinstance(answer, Failure):
            return Raw(encode(error_body(request.api, answer.status, answer.message)), answer.status, answer.headers)
        reply = answer if isinstance(answer, Reply) else Reply(answer)
        generation = Generation(reply, request, self._cached_tokens(request) if self.caching else 0)
        rendering = Rendering(generation)
        request.usage = generation.usage if rendering.billable else None
        request.usage_reported = rendering.reports_usage
        return rendering.response

    def _cached_tokens(self, request: Received) -> int:
        prompt = request.prompt
        earlier = [each.prompt for each in self.requests if each.usage and each.model == request.model]
        # The longest shared prefix is with a neighbour in sorted order.
        below = max((each for each in earlier if each <= prompt), default="")
        above = min((each for each in earlier if each > prompt), default="")
        shared = (len(os.path.commonprefix([each, prompt])) for each in (below, above))  # noqa: RUF071
        return max(shared) // CHARS_PER_TOKEN


async def _send(raw: Raw, request: Received, http: web.BaseRequest) -> web.StreamResponse:
    request.status = raw.status
    response = web.StreamResponse(status=raw.status)
    response.headers["request-id" if request.api == "anthropic" else "x-request-id"] = unique("req_")
    if isinstance(raw.body, bytes):
        response.headers.update(JSON)
        response.content_length = len(raw.body)
    else:
        response.headers["content-type"] = "text/event-stream; charset=utf-8"
    response.headers.update(raw.headers)
    for action in [raw.body] if isinstance(raw.body, bytes) else raw.body:
        if isinstance(action, Pause):
            await asyncio.sleep(action.seconds)
        elif isinstance(action, Gate):
            await action.pass_through()
        elif isinstance(action, Hangup):
            if not action.clean and http.transport:
                http.transport.close()
            break
        else:
            await response.prepare(http)
            request.sent += action
            await response.write(action)
    return response
