"""A gateway that holds a provider's key must not be open to the network."""

from gateway.config.root import Config
from gateway.config.source import ConfigError
from gateway.keys.records import RECORDS
from gateway.state.backend import configured_state
from gateway.upstream.dialing import is_loopback


def lends_provider_keys(config: Config, host: str) -> bool:
    return any(provider.holds_key for provider in config.providers.values()) and not is_loopback(host)


def check_exposure(config: Config, host: str, *, has_keys: bool) -> None:
    """`has_keys` tells of keys outside `config`."""
    if lends_provider_keys(config, host) and not (has_keys or config.keys or config.require_keys):
        raise ConfigError(
            "a provider has an `api_key`, or a credential in `headers`, and no `keys` exist, "
            f"so anyone who can reach `{host}` could spend with it. "
            "Add `keys` to the config, run `tidegate keys create NAME`, set `require_keys: true` to create keys "
            "later, or listen on 127.0.0.1."
        )


async def check_start(config: Config, host: str) -> None:
    """Raises what would stop the server later, with a traceback: unusable state, or `ConfigError`."""
    state = configured_state(config)
    try:
        await state.start()
        check_exposure(config, host, has_keys=await state.store.count(RECORDS) > 0)
    finally:
        await state.close()
