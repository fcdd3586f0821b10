"""Fixtures for every test. Each imports what it needs when it is first used, so that unit tests start quickly."""

import contextlib
import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=5000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))

# Agent frameworks would otherwise send traces to their makers.
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")


@pytest.fixture(autouse=True, scope="session")
def _away_from_the_users_data(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("user-data")))
        patch.delenv("TIDEGATE_DATA_DIR", raising=False)
        yield


@pytest.fixture
def new_provider():
    """Starts one more scripted provider at each call."""
    from gateway.demo.provider import Provider

    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(Provider(**options))


@pytest.fixture(scope="module")
def module_provider():
    """For a gateway that outlives one test. Where it is in use, `provider` is this one, reset after each test."""
    from gateway.demo.provider import Provider

    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(request, new_provider):
    """A scripted provider with an empty script and record."""
    if "module_provider" not in request.fixturenames:
        yield new_provider()
        return
    shared = request.getfixturevalue("module_provider")
    yield shared
    shared.reset()


def _starter(kind, end, provider, tmp_path_factory):
    with contextlib.ExitStack() as stack:

        def start(config=None, **options):
            started = kind(tmp_path_factory.mktemp("gateway"), provider.url, config, **options)
            started.start()
            stack.callback(end, started)
            return started

        yield start


@pytest.fixture
def gateway(provider, tmp_path_factory):
    """`gateway(config, policy=, data_dir=)` starts a gateway in a thread, in front of `provider` by default."""
    from tests.support.gateways import ThreadGateway

    yield from _starter(ThreadGateway, ThreadGateway.stop, provider, tmp_path_factory)


@pytest.fixture(scope="module")
def _module_gateway(module_provider, tmp_path_factory):
    from tests.support.gateways import ThreadGateway

    yield from _starter(ThreadGateway, ThreadGateway.stop, module_provider, tmp_path_factory)


@pytest.fixture(scope="module")
def _module_gateways():
    return {}


@pytest.fixture
def shared_gateway(provider, _module_gateway, _module_gateways):
    """Like `gateway`, but a module's tests share one gateway, and its state, for each distinct config."""

    def find(config=None, **options):
        key = repr((config, options))
        if key not in _module_gateways:
            _module_gateways[key] = _module_gateway(config, **options)
        return _module_gateways[key]

    return find


@pytest.fixture
def gateway_process(provider, tmp_path_factory):
    """The same as `tidegate serve`; it also takes `env=` and `workers=`."""
    from tests.support.gateways import ProcessGateway

    yield from _starter(ProcessGateway, ProcessGateway.kill, provider, tmp_path_factory)


@pytest.fixture(params=["chat", "responses", "messages", "gemini"])
def dialect(request):
    """Parametrise `dialect` or `stream` on a test to narrow its `agent`."""
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


def _agents(*kind, **options):
    from tests.support.agent import Agents

    with Agents(*kind, **options) as agents:
        yield agents


@pytest.fixture
def agent(dialect, stream):
    """Makes agents on the real SDK. The test runs on every dialect, whole and streamed."""
    yield from _agents(dialect, stream)


@pytest.fixture
def raw_agent(dialect, stream):
    """The same over plain HTTP."""
    yield from _agents(dialect, stream, sdk=False)


@pytest.fixture
def one_agent():
    """For a test that needs only one case: plain HTTP and whole Chat, unless told `dialect=`, `stream=` or `sdk=`."""
    yield from _agents(sdk=False)


@pytest.fixture
def deltas_apart(monkeypatch):
    """A gateway joins the deltas that arrive together. With this, its stages meet every cut that the script makes."""
    from gateway.dialects.reply import Reply

    grow = Reply._grow

    def grow_and_announce(reply, part, text):
        grow(reply, part, text)
        reply.announce()

    monkeypatch.setattr(Reply, "_grow", grow_and_announce)


@pytest.fixture
def otlp():
    from tests.support.otlp import Collector

    with contextlib.closing(Collector()) as collector:
        yield collector
