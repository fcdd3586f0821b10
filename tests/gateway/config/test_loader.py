from pathlib import Path

import pytest

from gateway.config.loader import ConfigError, load_config

CLEAN = """\
limits:
  max_depth: 50
policies:
  default:
    validate: {empty: off, binary: flag}
    passthrough: [/v1/files*]
  quiet:
    mode: observe
    validate: {binary: block}
    passthrough: []
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "tidegate.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path)

    return load


def error_of(load, text):
    with pytest.raises(ConfigError) as caught:
        load(text)
    return str(caught.value).split("tidegate.yaml")[1:]


def test_no_file_and_an_empty_file_give_the_built_in_values(load):
    assert load("# nothing\n").model_dump() == load_config(None).model_dump()
    assert list(load_config(None).providers) == ["openai", "anthropic", "gemini"]


def test_a_policy_starts_from_the_default_one(load):
    quiet = load(CLEAN).policies["quiet"]
    assert (quiet.validation.empty, quiet.validation.binary, quiet.passthrough) == ("off", "block", [])


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}---\n",
        CLEAN.replace("validate: {binary: block}", "Validate: {BINARY: Block}").replace("default", "Default"),
    ],
    ids=["bom", "crlf", "blank lines", "utf-16", "document marks", "letter case"],
)
def test_a_file_as_users_save_it_reads_like_a_clean_one(load, saved):
    assert load(saved).model_dump() == load(CLEAN).model_dump()


@pytest.mark.parametrize(
    ("text", "start", "cause"),
    [
        ("Injection: {user: block}\n", ":1: Injection", "there is one under `policies.NAME`"),
        ("limits:\n  providers: {}\n", ":2: limits.providers", "there is one at the top level"),
        ("policies:\n  a:\n    max_usd: 1\n", ":3: policies.a.max_usd", "under `policies.NAME.budgets.run`"),
        ("providers:\n  a: {url: x}\n", ":2: providers.a.url", "unknown key `url`; did you mean `base_url`?"),
        ("policies:\n  a: {max_iterations: 2}\n", ":2: policies.a.max_iterations", "; the valid names are: budgets"),
        ("policies:\n  mode: observe\n", ":2: policies.mode", "the key `mode` belongs under `policies.NAME`"),
        ("policy: {}\n", ":1: policy", "did you mean `policies`?"),
        ("limits:\n  max_dept: 5\n", ":2: limits.max_dept", "did you mean `max_depth`?"),
        ("policies:\n  a:\n    mode: observ\n", ":3: policies.a.mode", "did you mean `observe`?"),
        ("\nadmin_token: ${NOT_SET_ANYWHERE}\n", ":2:", "NOT_SET_ANYWHERE is not set"),
        ("limits: {}\nlimits: {}\n", ":2:", "`limits` is given twice"),
        ("limits:\n  max_depth: deep\n", ":2: limits.max_depth", "must be a whole number"),
        ("admin_token: ${TOKEN:-none}\n", ":1:", "write ${VAR}"),
        ("admin_token: ${env:TOKEN}\n", ":1:", "write ${VAR}"),
        ("admin_token: $ADMIN_TOKEN\n", ":1:", "write ${VAR}"),
        ("admin_token: !env TOKEN\n", ":1:", "write ${VAR}"),
        ("keys: {a: {secret: ${TOKEN}}}\n", ":1:", 'quote "${VAR}"'),
        ("state_secret: ''\n", ":1: state_secret", "at least 1"),
        ("hold_seconds: !!int soon\n", ":1: hold_seconds", "must be a number"),
        ("teams: {customer care: {}}\n", ":1: teams", "a name is"),
        ("teams: {care: {}}\nkeys:\n  a: {secret: s, team: Care}\n", ":3: keys.a.team", "did you mean `care`?"),
        ("policies:\n  defaults: {}\n", ":2: policies.defaults", "did you mean `default`?"),
        ("limits: {}\n---\nkeys: {}\n", ":3:", "follows a `---`"),
        ("limits: [\n", ":2:", "not valid YAML"),
        ("- a\n", ":1: the file", "must be a map"),
        ("state: postgres://db\n", ":1: state", "redis://"),
        ("a: &a [*a]\n", ":1:", "nested deeper"),
        (b"\xff\x00\x01", ":", "binary"),
    ],
)
def test_an_error_names_the_line_and_the_cause(load, text, start, cause):
    (error,) = error_of(load, text)
    assert error.startswith(start)
    assert cause in error


def provider_with(fields):
    return f"providers:\n  a: {{api: anthropic, base_url: 'http://127.0.0.1:9', {fields}}}"


def policy_with(fields):
    return f"policies:\n  a: {{{fields}}}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("providers:\n  a: {api: openai, base_url: 'localhost:9'}", "starts with http://"),
        ("providers:\n  a: {api: openai, base_url: 'http://ann:hunter2@127.0.0.1:9'}", "no credentials"),
        ("providers:\n  a/b: {api: openai, base_url: 'http://127.0.0.1:9'}", "cannot hold a slash"),
        (provider_with("api_key: 'hunter2…'"), "one line of ASCII"),
        (provider_with("azure: true"), "only for `api: openai`"),
        (provider_with("headers: {'x y': hunter2}"), "a header's name"),
        (provider_with("proxy: 'socks5://ann:hunter2@127.0.0.1:9'"), "starts with http://"),
        (policy_with("budgets: {run: {max_usd: off}}"), "use null for no limit"),
        (
            policy_with("budgets: {run: {on_limit: wrap_up, max_repeats: null, max_failing_repeats: null}}"),
            "no run limit",
        ),
        (policy_with("routes: [{to: [gpt-5]}]"), "`provider/model`"),
        (policy_with("routes: [{name: x, model: a, to: [openai/b]}, {name: x, to: [openai/c]}]"), "names another rule"),
        (policy_with("models: [gpt-4*], routes: [{model: a, to: [openai/gpt-5]}]"), "can never act"),
        (policy_with("mode: observe, Mode: enforce"), "given twice"),
        (policy_with("<<: 1"), "merges only maps"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_without_quoting_a_secret(load, text, cause):
    (error,) = error_of(load, text)
    assert error.startswith(":2:") and cause in error and "hunter2" not in error


def test_a_fault_in_the_default_policy_is_reported_once_at_its_own_line(load):
    (error,) = error_of(load, "policies:\n  a: {}\n  default:\n    mod: observe\n  b: {}\n")
    assert error.startswith(":4: policies.default.mod")


def test_variables_and_secret_files_are_read_as_text(load, tmp_path, monkeypatch):
    monkeypatch.setenv("PART", "x: [${y}")
    (tmp_path / "secret").write_text("from-a-file\n")
    config = load("state_secret: ${file:secret} ${PART} $${literal}\n")
    assert config.state_secret.get_secret_value() == "from-a-file x: [${y} ${literal}"
    assert config.origin.files[1:] == [tmp_path / "secret"]


def test_a_database_path_is_relative_to_the_file(load, tmp_path):
    assert load("state: sqlite:///a.db").state_url == f"sqlite:///{tmp_path}/a.db"
    assert load("state: sqlite:////var/a.db").state_url == "sqlite:////var/a.db"
    assert load("state: sqlite:///~/a.db").state_url == f"sqlite:///{Path.home()}/a.db"


def test_anchors_and_merge_keys_work(load):
    config = load("policies:\n  a: &base {mode: observe, passthrough: [/x]}\n  b: {<<: *base, passthrough: [/y]}\n")
    assert (config.policies["b"].mode, config.policies["b"].passthrough) == ("observe", ["/y"])
