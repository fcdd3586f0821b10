"""Calls that generate nothing: model lists, token counts, files. They are forwarded if that opens no way around."""

import re
from fnmatch import fnmatchcase
from urllib.parse import quote

import httpx

from gateway.admin.budgets import own_budget
from gateway.dialects import exact_json
from gateway.journal.outcomes import OUTCOME_PATH, report_outcome
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.pipeline.request_body import read_decoded
from gateway.pipeline.responses import JSON, own_headers, relayed_headers
from gateway.pipeline.runner import Pipeline
from gateway.server.routes import dialect_at
from gateway.server.stored_objects import check_call, only_own, record_made
from gateway.services import Services
from gateway.upstream.models import alias_entry, counting_request, visible_models
from gateway.upstream.response import Response, failure_of, redirected
from gateway.upstream.target import Target, first_target

_API_PATH = re.compile(r"(?:/upload)?/v1(?:beta|alpha)?/(.+)")
_MODEL_LIST = re.compile(r"models(?:/[^:]+|/ft:.+)?")
_TOKEN_COUNT = re.compile(r"messages/count_tokens|responses/input_tokens|models/[^/]+:countTokens")
# What is known to store things and to generate nothing. Anything else might, so it needs `passthrough`.
_STORAGE = re.compile(
    r"(?:files|uploads|vector_stores|conversations|containers|skills|cachedContents|fileSearchStores)(?:/[^:]*)?"
    r"|moderations|audio/speech|images/\w+|responses/[^/]+/cancel"
)
_COLLECTION = re.compile(
    r"(?:messages/batches|chat/completions|audio/voice\w+|(?:fine_tuning|chatkit)/\w+|[^/:]+)(?:/([^/:]+))?"
)


async def side_call(services: Services, pipeline: Pipeline, exchange: Exchange) -> None:
    inbound = exchange.inbound
    api_path = _API_PATH.fullmatch(inbound.path)
    # A doubled version comes from a wrong base URL, for which `passthrough` would be bad advice.
    if api_path is None or _API_PATH.match(f"/{api_path[1]}") or {".", ".."} & set(inbound.path.split("/")):
        raise Refusal("unsupported_route", _no_such_route(inbound.path), status=404)
    await pipeline.authenticate(exchange)
    if (inbound.method, inbound.path) == ("GET", "/v1/budget"):
        return await _answer_here(exchange, exact_json.dumps(await own_budget(services, exchange)))
    if inbound.method == "POST" and (run := OUTCOME_PATH.fullmatch(inbound.path)):
        noted = await report_outcome(services, exchange.caller.tenant, run[1], await read_decoded(exchange))
        return await _answer_here(exchange, exact_json.dumps(noted))
    resource, target = api_path[1], first_target(exchange.config, exchange.dialect)
    lists_models = inbound.method in ("GET", "HEAD") and bool(_MODEL_LIST.fullmatch(resource))
    counts_tokens = inbound.method == "POST" and bool(_TOKEN_COUNT.fullmatch(resource))
    holds_key = target.provider.holds_key
    if not (lists_models or counts_tokens):
        _check_permitted(exchange, resource, holds_key)
    path, body = quote(inbound.path, safe="/:@"), await read_decoded(exchange)
    named = _COLLECTION.match(resource)
    object_id = named[1] if named and not (lists_models or counts_tokens) else None
    if holds_key:
        await check_call(services.store, exchange.caller, inbound.path, object_id, body)
    if counts_tokens:
        body = await pipeline.mask_token_count(exchange, body)
        target, path, body = counting_request(exchange, target, path, body)
    try:
        with exchange.client:
            response = await services.upstream.send(exchange, target, inbound.method, path, body)
        try:
            if 300 <= response.status < 400 and response.header(b"location"):  # not a 304, or an upload's 308
                raise redirected(response, target.name)
            makes_or_lists = not counts_tokens and (not object_id or resource.endswith("/complete"))
            opens_a_conversation = (inbound.method, resource) == ("POST", "conversations")
            notes_owner = holds_key or (opens_a_conversation and target.provider.api in exchange.config.shared_apis)
            if response.status == 404 and lists_models and (entry := alias_entry(exchange, target, resource)):
                await _answer_here(exchange, entry)
            elif lists_models or not response.is_success or (notes_owner and makes_or_lists):
                await _answer_whole(services, exchange, target, response, lists_models)
            else:
                await _pass_on(exchange, response)
        finally:
            response.close()
    except httpx.HTTPError as error:
        raise failure_of(error, target.name) from error


async def _answer_here(exchange: Exchange, body: bytes) -> None:
    exchange.status = 200
    await exchange.client.respond(200, [JSON], body)


def _no_such_route(path: str) -> str:
    return f"There is no route `{path[:200]}`. OpenAI's SDKs need a base URL that ends in `/v1`; the others, none."


def _check_permitted(exchange: Exchange, resource: str, holds_key: bool) -> None:
    method, path = exchange.inbound.method, exchange.inbound.path
    if any(fnmatchcase(path, glob) for glob in exchange.policy.passthrough):
        return
    advice = "To forward it with no guard and no budget, add its path to the policy's `passthrough`."
    if dialect_at(path):
        advice = "To call a model, use POST."
    if method not in ("GET", "HEAD", "DELETE") and not _STORAGE.fullmatch(resource):
        raise Refusal("unsupported_route", f"The gateway cannot police `{method} {path[:200]}`. {advice}")
    if resource.startswith("responses/") and b"stream=true" in exchange.inbound.query.lower():
        raise Refusal("unsupported_route", f"The gateway cannot police a resumed stream. {advice}")
    if holds_key:
        raise Refusal("not_permitted", f"`{method} {path[:200]}` may not use the gateway's provider key. {advice}")


async def _answer_whole(
    services: Services, exchange: Exchange, target: Target, response: Response, lists_models: bool
) -> None:
    with exchange.client:
        body = await response.read(exchange.config.limits.max_reply_size)
    if not response.is_success:
        body = target.hide_key(body)
    elif lists_models:
        body = visible_models(exchange, target, body)
    elif exchange.inbound.method == "GET":
        body = await only_own(services.store, exchange.caller, body, exchange.inbound.path.endswith("/audio/voices"))
    else:
        await record_made(services.store, exchange.caller, body)
    exchange.status = response.status
    await exchange.client.respond(exchange.status, relayed_headers(response) + own_headers(exchange), body)


async def _pass_on(exchange: Exchange, response: Response) -> None:
    client, exchange.status = exchange.client, response.status
    with client:
        await client.start(exchange.status, relayed_headers(response) + own_headers(exchange))
        async for chunk in response.chunks():
            await client.write(chunk)
        await client.write(b"", more=False)
