"""The providers' real SDKs, each imported on first use, over a connection that keeps the bytes."""

import httpx2

TIMEOUT = 60


class Tap(httpx2.HTTPTransport):
    """Keeps the last request and response as they were on the wire."""

    def __init__(self):
        super().__init__(verify=False)  # all traffic is plain HTTP, and loading certificates is slow
        self.reset()

    def reset(self):
        self.sent, self.status, self.headers, self.raw = None, None, httpx2.Headers(), bytearray()

    def handle_request(self, request):
        self.sent = request.read()
        response = super().handle_request(request)
        self.status, self.headers = response.status_code, response.headers
        response.stream = _Copying(response.stream, self.raw)
        return response


class _Copying(httpx2.SyncByteStream):
    def __init__(self, stream, copy):
        self._stream, self._copy = stream, copy

    def __iter__(self):
        for chunk in self._stream:
            self._copy += chunk
            yield chunk

    def close(self):
        self._stream.close()


def sdk_client(dialect, url, key="sk-caller", http=None, retries=0):
    """The real client for a dialect."""
    http = http or httpx2.Client(transport=Tap(), timeout=TIMEOUT)
    if dialect == "gemini":
        from google import genai

        options = genai.types.HttpOptions(base_url=url, httpx_client=http, timeout=TIMEOUT * 1000)
        options.client_args = options.async_client_args = {"verify": _no_certificates(), "ssl": _no_certificates()}
        return genai.Client(api_key=key, vertexai=False, http_options=options)
    if dialect == "messages":
        import anthropic

        return anthropic.Anthropic(base_url=url, api_key=key, http_client=http, max_retries=retries, timeout=TIMEOUT)
    import openai

    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, http_client=http, max_retries=retries, timeout=TIMEOUT)


def _no_certificates():
    import ssl

    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def sdk_call(agent, body):
    """Yields the whole response, or each event of a stream, as the SDK understood it."""
    if agent.dialect == "gemini":
        yield from _gemini_call(agent, body)
        return
    client = agent.client
    resource = client.chat.completions if agent.dialect == "chat" else getattr(client, agent.dialect)
    result = resource.create(**body, extra_headers=agent.headers, extra_body=agent.extra or None)
    if not agent.stream:
        yield result.to_dict(warnings=False)
        return
    with result:
        for event in result:
            yield event.to_dict(warnings=False)


def _gemini_call(agent, body):
    config = {
        **{key: body[key] for key in ("systemInstruction", "tools") if key in body},
        **body.get("generationConfig", {}),
        "http_options": {"headers": agent.headers, "extra_body": agent.extra or None},
        "automatic_function_calling": {"disable": True},
    }
    models = agent.client.models
    generate = models.generate_content_stream if agent.stream else models.generate_content
    result = generate(model=agent.model, contents=body["contents"], config=config)
    for response in result if agent.stream else [result]:
        yield response.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"sdk_http_response"})
