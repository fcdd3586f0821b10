"""The URL and headers of a call, and which credential goes with it."""

from urllib.parse import quote, unquote_to_bytes

from gateway.config.providers import Provider
from gateway.keys.credentials import PROVIDER_KEY_HEADERS
from gateway.pipeline.client import Headers
from gateway.pipeline.exchange import Exchange
from gateway.upstream.target import Target

ANTHROPIC_VERSION = b"2023-06-01"
"""For requests that the gateway wrote. Later versions refuse `temperature`."""

_NOT_FORWARDED = PROVIDER_KEY_HEADERS | frozenset(
    b"host connection keep-alive te trailer transfer-encoding upgrade expect content-length content-encoding "
    b"accept-encoding cookie proxy-authorization forwarded x-real-ip".split()
)
_OWN_PREFIXES = (b"x-tidegate-", b"x-forwarded-")  # what a proxy in front adds names the operator's hosts and users
_ACCOUNT = frozenset((b"openai-organization", b"openai-project", b"x-goog-user-project"))
_API_NEUTRAL = frozenset((b"user-agent", b"traceparent", b"tracestate"))
_BY_DEPLOYMENT = ("/chat/completions", "/embeddings")


def headers_for(exchange: Exchange, target: Target, rewritten: bool) -> Headers:
    """A `rewritten` request is the gateway's own, so the client's API options do not apply to it."""
    provider, inbound = target.provider, exchange.inbound.raw_headers
    at_home = _is_home(exchange, target)
    if rewritten:
        headers = [each for each in inbound if each[0] in _API_NEUTRAL or each[0] in _ACCOUNT]
        headers.append((b"content-type", b"application/json"))
        if provider.api == "anthropic":
            headers.append((b"anthropic-version", ANTHROPIC_VERSION))
    else:
        headers = [each for each in inbound if each[0] not in _NOT_FORWARDED and not each[0].startswith(_OWN_PREFIXES)]
    headers.append((b"accept-encoding", b"identity"))  # To say nothing is to accept every encoding.
    if not at_home:
        headers = [each for each in headers if each[0] not in _ACCOUNT]
    if provider.api_key is not None:
        scheme = "Bearer " if provider.key_header == "authorization" else ""
        headers.append((provider.key_header.encode(), (scheme + provider.api_key.get_secret_value()).encode()))
    elif at_home and provider.takes_callers_key and (own := exchange.caller.credential.encode("latin-1", "replace")):
        # Another of these headers may hold a Tidegate key.
        headers += [
            each for each in inbound if each[0] in PROVIDER_KEY_HEADERS and own in (each[1], each[1][7:].strip())
        ]
    if provider.headers:
        fixed = {name.lower().encode(): value.get_secret_value().encode() for name, value in provider.headers.items()}
        headers = [each for each in headers if each[0] not in fixed] + list(fixed.items())
    return headers


def url_for(exchange: Exchange, target: Target, path: str, rewritten: bool) -> str:
    provider = target.provider
    if provider.api == "openai":
        path = path.removeprefix("/v1")
    url = _azure_url(provider, target.model, path) if provider.azure else provider.base_url + path
    if not (exchange.inbound.query or provider.api_version):
        return url
    own = exchange.caller.credential if provider.takes_callers_key and _is_home(exchange, target) else ""
    fields = []
    for field in filter(None, exchange.inbound.query.split(b"&")):
        name, _, value = (unquote_to_bytes(each) for each in field.partition(b"="))
        if name == b"key":
            passes = bool(own) and value.decode("latin-1") == own
        else:
            passes = not rewritten and not (provider.api_version and name == b"api-version")
        if passes:
            fields.append(quote(field, safe="%=+/:,;@$!*'()[]?"))
    if provider.api_version:
        fields.append(f"api-version={provider.api_version}")
    return f"{url}?{'&'.join(fields)}" if fields else url


def _is_home(exchange: Exchange, target: Target) -> bool:
    """Whether this is the provider that the caller's own key is meant for."""
    return exchange.config.home_providers.get(exchange.dialect.name) == target.name


def _azure_url(provider: Provider, model: str, path: str) -> str:
    root = provider.base_url.removesuffix("/v1").removesuffix("/openai") + "/openai"
    if provider.api_version is None:
        return f"{root}/v1{path}"
    if path in _BY_DEPLOYMENT:
        deployment = quote(model, safe="")
        return f"{root}/deployments/{deployment if deployment.strip('.') else '-'}{path}"
    return root + path
