"""What a policy's routes and its allow-list of models mean for side calls."""

import re
from itertools import takewhile
from typing import Any
from urllib.parse import quote, unquote

from gateway.dialects import exact_json
from gateway.dialects.document import Document, dig
from gateway.dialects.segments import objects, string
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.refusal import Refusal
from gateway.upstream.routing.facts import of_a_count
from gateway.upstream.routing.router import Choice, Router
from gateway.upstream.target import Target

_MODEL_IN_PATH = re.compile(r"(?<=/models/)[^/]+(?=:countTokens$)")


def visible_models(exchange: Exchange, target: Target, listing: bytes) -> bytes:
    """A provider's model list as this caller may see it, with the names that its routes define."""
    if not listing or not _restricts(exchange):
        return listing
    router, document = Router(exchange.config, exchange.policy), Document(_parsed(listing), listing)
    body, aliases = document.root, router.aliases(exchange.dialect)

    def is_visible(entry: Any) -> bool:
        name = _name_of(entry)
        return name in aliases or router.allows(target.with_model(name))

    lists = [key for key in ("data", "models") if isinstance(dig(body, key), list)]
    if not lists and not is_visible(body):
        raise Refusal("not_permitted", "This key may not use that model. The model list shows those that it may.")
    for key in lists:
        entries = [entry for _, entry in objects(body[key]) if is_visible(entry)]
        if not (body.get("has_more") or body.get("nextPageToken")):
            listed = set(map(_name_of, entries))
            entries += [_entry(target.provider.api, alias) for alias in aliases if alias not in listed]
        if entries != body[key]:
            document.set((key,), entries)
    return document.to_bytes()


def alias_entry(exchange: Exchange, target: Target, resource: str) -> bytes | None:
    """The answer to `GET models/<alias>`, which no provider could give."""
    name = resource.removeprefix("models/")
    if _restricts(exchange) and name in Router(exchange.config, exchange.policy).aliases(exchange.dialect):
        return exact_json.dumps(_entry(target.provider.api, name))
    return None


def counting_request(exchange: Exchange, target: Target, path: str, body: bytes) -> tuple[Target, str, bytes]:
    """Where a token count goes, and with which model's name: the first target that a rule for the model has."""
    if not exchange.policy.routes and not _restricts(exchange):
        return target, path, body
    document, in_path, dialect = Document(_parsed(body), body), _MODEL_IN_PATH.search(path), exchange.dialect
    model = unquote(in_path[0]) if in_path else string(dig(document.root, "model"))
    if not model:
        return target, path, body
    router = Router(exchange.config, exchange.policy)
    choice = _rule_for_a_count(router, exchange, model)
    try:
        targets = router.targets(choice, model, dialect)
    except Refusal:
        if not exchange.observing:
            raise
        targets = []
    if exchange.observing and not (targets := router.needed(choice, model, dialect, targets)):
        return target, path, body
    counter = next((each for each in targets if dialect.name in each.provider.spoken), None)
    if counter is None:
        raise Refusal("unsupported_route", f"`{model}` is served by translation, and its provider counts no tokens.")
    if in_path:
        path = path[: in_path.start()] + quote(counter.model, safe="@") + path[in_path.end() :]
    elif counter.model != model:
        document.set(("model",), counter.model)
    return counter, path, document.to_bytes()


def _rule_for_a_count(router: Router, exchange: Exchange, model: str) -> Choice:
    """A count has no run and no task to judge. A rule that needs them is a last resort, for a name that it defines."""
    facts = of_a_count(model, exchange.dialect, exchange.inbound.headers, exchange.caller)
    candidates = router.candidates(model, exchange.dialect)
    open_ones = [each for each in candidates if each.when and not each.when.reads <= facts.keys()]
    choice = router.winner([each for each in candidates if each not in open_ones], facts, [])
    if not choice.is_alias and router.is_made_up(model, exchange.dialect):
        earlier = takewhile(lambda each: each is not choice, candidates)
        return next((each for each in earlier if each in open_ones and each.is_alias), choice)
    return choice


def _restricts(exchange: Exchange) -> bool:
    policy = exchange.policy
    return not exchange.observing and (policy.models is not None or bool(policy.routes))


def _parsed(raw: bytes) -> Any:
    try:
        return exact_json.loads(raw)
    except exact_json.JsonError:
        return None


def _name_of(entry: Any) -> str:
    return string(dig(entry, "id")) or string(dig(entry, "name")).removeprefix("models/")


def _entry(api: str, alias: str) -> dict[str, Any]:
    if api == "gemini":
        return {"name": f"models/{alias}", "displayName": alias, "supportedGenerationMethods": ["generateContent"]}
    if api == "anthropic":
        return {"type": "model", "id": alias, "display_name": alias, "created_at": "1970-01-01T00:00:00Z"}
    return {"id": alias, "object": "model", "created": 0, "owned_by": "tidegate"}
