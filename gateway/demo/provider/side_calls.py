"""The endpoints beside generation: embeddings, model lists, token counts and compaction."""

import base64
import struct
import time

from budgets.usage import Usage
from gateway.demo.provider.generation import count_tokens, unique
from gateway.demo.provider.received import Received, texts_in
from gateway.demo.provider.wire import Json

MODELS = {
    "openai": ["gpt-5", "gpt-5-mini", "text-embedding-3-small"],
    "anthropic": ["claude-sonnet-4-5", "claude-haiku-4-5"],
    "gemini": ["gemini-2.5-pro", "gemini-2.5-flash"],
}
_VECTOR = [0.5, -0.5, 0.5, -0.5]


def side_call(request: Received) -> Json | None:
    """The response body, or None for an endpoint that does not exist. Sets the request's usage if it is billed."""
    path = request.path
    if request.method == "GET":
        if path.endswith("/models"):
            return _model_list(request.api)
        name = path.rpartition("/models/")[2]
        return _model(request.api, name) if name in MODELS[request.api] else None
    if path.endswith("/embeddings"):
        return _embeddings(request)
    if path.endswith(":embedContent"):
        return {"embedding": _gemini_embeddings(request, [request.json])[0]}
    if path.endswith(":batchEmbedContents"):
        return {"embeddings": _gemini_embeddings(request, request.json["requests"])}
    if path.endswith("/messages/count_tokens"):
        return {"input_tokens": count_tokens(request.prompt)}
    if path.endswith("/responses/input_tokens"):
        return {"object": "response.input_tokens", "input_tokens": count_tokens(request.prompt)}
    if path.endswith(":countTokens"):
        return {"totalTokens": count_tokens(request.prompt)}
    return _compaction(request) if path.endswith("/responses/compact") else None


def _model(api: str, name: str) -> Json:
    if api == "gemini":
        return {"name": f"models/{name}", "displayName": name, "supportedGenerationMethods": ["generateContent"]}
    if api == "anthropic":
        created = "2025-09-29T00:00:00Z"
        return {"type": "model", "id": name, "display_name": name, "created_at": created, "lifecycle": "active"}
    return {"id": name, "object": "model", "created": 1754425777, "owned_by": "system"}


def _model_list(api: str) -> Json:
    names = MODELS[api]
    models = [_model(api, name) for name in names]
    if api == "anthropic":
        return {"data": models, "has_more": False, "first_id": names[0], "last_id": names[-1]}
    return {"models": models} if api == "gemini" else {"object": "list", "data": models}


def _embeddings(request: Received) -> Json:
    given = request.json["input"]
    inputs = [given] if isinstance(given, str) or isinstance(given[0], int) else given
    tokens = sum(count_tokens(each) if isinstance(each, str) else len(each) for each in inputs)
    request.usage = Usage(input_tokens=tokens)
    packed = base64.b64encode(struct.pack(f"<{len(_VECTOR)}f", *_VECTOR)).decode()
    vector = packed if request.json.get("encoding_format") == "base64" else _VECTOR
    return {
        "object": "list",
        "data": [{"object": "embedding", "index": index, "embedding": vector} for index in range(len(inputs))],
        "model": request.model,
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def _gemini_embeddings(request: Received, inputs: list[Json]) -> list[Json]:
    request.usage = Usage(input_tokens=sum(map(count_tokens, texts_in(inputs))))
    return [{"values": _VECTOR} for _ in inputs]


def _compaction(request: Received) -> Json:
    request.usage = usage = Usage(input_tokens=count_tokens(request.prompt), output_tokens=100)
    return {
        "id": unique("resp_"),
        "object": "response.compaction",
        "created_at": int(time.time()),
        "output": [{"id": unique("cmp_"), "type": "compaction", "encrypted_content": unique("")}],
        "usage": {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input_tokens + usage.output_tokens,
        },
    }
