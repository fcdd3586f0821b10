"""The check comes before the socket, so nothing here listens beyond loopback."""

import pytest

from gateway.cli.main import main
from gateway.config.loader import ConfigError, load_config
from gateway.keys.exposure import check_start
from gateway.server.app import create_app
from tests.support.gateways import providers_at
from tests.support.waiting import eventually

HOLDING = "providers: {p: {api: openai, base_url: 'http://127.0.0.1:9/v1', api_key: sk-held}}\n"


@pytest.fixture
def written(tmp_path):
    def write(text):
        (path := tmp_path / "tidegate.yaml").write_text(f"data_dir: data\n{text}")
        return path

    return write


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "gateway.example"])
async def test_a_provider_key_is_not_lent_to_the_network(written, host):
    with pytest.raises(ConfigError, match="anyone who can reach"):
        await check_start(load_config(written(HOLDING)), host)


async def test_nor_is_one_in_a_header(written):
    with pytest.raises(ConfigError, match="anyone who can reach"):
        await check_start(load_config(written(HOLDING.replace("api_key: sk-held", "headers: {x-api-key: k}"))), "::")


@pytest.mark.parametrize(
    ("text", "host"),
    [
        (HOLDING, "127.0.0.1"),
        (HOLDING, "::1"),
        (HOLDING, "LocalHost"),
        (HOLDING + "keys: {bot: {secret: the-secret}}", "0.0.0.0"),
        (HOLDING + "require_keys: true", "0.0.0.0"),
        (HOLDING.replace(", api_key: sk-held", ""), "0.0.0.0"),
        (HOLDING.replace("api_key: sk-held", "headers: {x-title: shop}"), "0.0.0.0"),
    ],
)
async def test_what_lends_nothing_may_start(written, text, host):
    assert await check_start(load_config(written(text)), host) is None


def test_serve_says_what_to_do_and_a_virtual_key_is_enough(written, capsys, monkeypatch):
    def stop_short(host, port):
        raise SystemExit("past the check")

    monkeypatch.setattr("gateway.cli.serve.listen", stop_short)
    monkeypatch.setattr("gateway.cli.serve.configure_logs", lambda level: None)
    config = ["--config", str(written(HOLDING))]
    assert main(["serve", *config, "--host", "0.0.0.0"]) == 1
    assert "tidegate keys create" in capsys.readouterr().err
    assert main(["keys", "create", "bot", *config]) == 0
    with pytest.raises(SystemExit, match="past the check"):
        main(["serve", *config, "--host", "0.0.0.0"])


def test_a_reload_counts_a_key_that_a_command_has_just_made(gateway, provider, monkeypatch, caplog):
    monkeypatch.setattr("gateway.server.app.create_app", lambda config: create_app(config, "0.0.0.0"))
    monkeypatch.setattr("gateway.keys.directory._IDLE_CHECK_SECONDS", 600)
    caplog.set_level("INFO", "gateway.server.reload")
    gw = gateway()
    assert main(["keys", "create", "bot", "--config", str(gw.config_path)]) == 0
    gw.write_config({"providers": providers_at(provider.url, api_key="sk-held")})
    assert eventually(lambda: [said for said in caplog.messages if "reloaded" in said]) == ["the config was reloaded"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("keys: {a: {secret: same}, b: {secret: same}}", "same as `keys.a.secret`"),
        ("admin_token: same\nkeys: {a: {secret: same}}", "same as `admin_token`"),
        ("keys: {a: {secret: ' '}}", "not empty"),
        ("keys: {'a:b': {secret: s}}", "letters, digits"),
        ("keys: {a: {secret: s, policy: defualt}}", "did you mean `default`"),
        ("admin_tokens: {admin: {token: t}}", "choose another"),
        ("admin_tokens: {ann: {token: t, role: root}}", "approver"),
    ],
)
def test_keys_that_cannot_work_are_an_error_at_start(written, text, reason):
    with pytest.raises(ConfigError, match=reason):
        load_config(written(text))
