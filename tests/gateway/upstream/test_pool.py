"""The connection pool, against servers that write exactly the bytes that a test gives them."""

import asyncio
import contextlib
import datetime
import gzip
import random
import ssl

import httpx
import pytest
import uvloop
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gateway.config.providers import Timeouts
from gateway.upstream import connection, dialing
from gateway.upstream.dialing import Origin
from gateway.upstream.pool import Pool

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CLOSE, DROP = None, object()


class Rig:
    """An answer is a list of writes, pauses in seconds, `CLOSE`, and `DROP`, which gives TLS no notice."""

    def __init__(self, stack):
        self.pool, self._stack = Pool(), stack
        self.connections = self.closed = self.written = 0
        stack.callback(self.pool.close)

    async def listen(self, handle, tls=None):
        server = await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls)
        self._stack.callback(server.close)
        return server.sockets[0].getsockname()[1]

    async def serve(self, *answers, tls=None):
        queue = list(answers)

        async def handle(reader, writer):
            self.connections += 1
            with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
                while await reader.readuntil(b"\r\n\r\n"):
                    for action in queue.pop(0):
                        if action is DROP:
                            writer.transport.abort()
                        if action in (CLOSE, DROP):
                            return
                        if isinstance(action, bytes):
                            writer.write(action)
                            await writer.drain()
                            self.written += len(action)
                        else:
                            await asyncio.sleep(action)
            self.closed += 1

        self.origin = Origin("localhost" if tls else "127.0.0.1", await self.listen(handle, tls), bool(tls))

    async def open(self, method="GET", first_byte=20, silence=20, body=b"", connect=20):
        head = b"%b / HTTP/1.1\r\nhost: test\r\ncontent-length: %d\r\n\r\n" % (method.encode(), len(body))
        timeouts = Timeouts(connect_seconds=connect, silence_seconds=silence)
        return await self.pool.call(self.origin, head, body, timeouts, first_byte)

    async def fetch(self, *arguments, **options):
        with contextlib.closing(await self.open(*arguments, **options)) as response:
            return await response.read(2**30)

    async def sees_a_close(self):
        async with asyncio.timeout(20):
            while not self.closed:
                await asyncio.sleep(0.01)
        return True


@pytest.fixture(params=[asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
def run(request):
    async def on_a_rig(scenario):
        async with contextlib.AsyncExitStack() as stack:
            await scenario(Rig(stack))

    with asyncio.Runner(loop_factory=request.param) as runner:
        yield lambda scenario: runner.run(on_a_rig(scenario))


@pytest.fixture
def certificate(tmp_path):
    """A server's TLS context for `localhost`, and the file that makes a client trust it."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem, path = serialization.Encoding.PEM, tmp_path / "server.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    dialing._tls.cache_clear()
    yield context, str(path)
    dialing._tls.cache_clear()


@pytest.mark.parametrize(
    ("wire", "connections"),
    [
        (HELLO, 1),
        (CHUNKED + b"2;note\r\nhe\r\n3\r\nllo\r\n0\r\nx-trailer: 1\r\n\r\n", 1),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nlink: <a>\r\n\r\n" + HELLO, 1),
        (OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello", 8),
        (b"HTTP/1.0 200 OK\r\n\r\nhello", 8),
    ],
    ids=["length", "chunked", "informational", "closing", "until_closed"],
)
def test_a_body_is_read_however_it_is_framed_and_cut(run, wire, connections):
    def cut(seed):
        edges = [0, *sorted(random.Random(seed).sample(range(1, len(wire)), seed)), len(wire)]
        writes = [each for index in range(seed + 1) for each in (0.002, wire[edges[index] : edges[index + 1]])]
        return writes + [CLOSE] * (connections > 1)

    async def scenario(rig):
        await rig.serve(*map(cut, range(8)))
        assert [await rig.fetch() for _ in range(8)] == [b"hello"] * 8
        assert rig.connections == connections

    run(scenario)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        ([CLOSE], httpx.ReadError),
        ([HELLO[:-1], CLOSE], httpx.ReadError),
        ([CHUNKED + b"5\r\nhello\r\n", CLOSE], httpx.ReadError),
        ([b"SSH-2.0\r\n\r\n"], httpx.RemoteProtocolError),
        ([OK + b"x: " + b"y" * 2**20], httpx.RemoteProtocolError),
        ([CHUNKED + b"0\r\nx-trailer: " + b"y" * 2**20], httpx.RemoteProtocolError),
        ([b"HTTP/1.1 999 What\r\nContent-Length: 0\r\n\r\n"], httpx.RemoteProtocolError),
        ([], httpx.ReadTimeout),
        ([CHUNKED], httpx.ReadTimeout),
        ([CHUNKED + b"5\r\nhello\r\n"], httpx.ReadTimeout),
        ([OK + b"\r\nhello"], httpx.ReadTimeout),
    ],
)
def test_a_broken_response_is_an_error_and_spoils_no_later_call(run, answer, error):
    async def scenario(rig):
        await rig.serve(answer, [HELLO])
        patience = 0.1 if error is httpx.ReadTimeout else 20
        with pytest.raises(error):
            await rig.fetch(first_byte=patience, silence=patience)
        assert await rig.fetch() == b"hello"

    run(scenario)


@pytest.mark.parametrize("after", [[OK + b"Content-Length: 5\r\n\r\nstray"], [CLOSE]], ids=["stray_answer", "closed"])
def test_what_happens_to_an_idle_connection_does_not_reach_the_next_caller(run, after):
    async def scenario(rig):
        await rig.serve([HELLO, 0.01, *after], [HELLO])
        await rig.fetch()
        await asyncio.sleep(0.2)
        assert (await rig.fetch(), rig.connections) == (b"hello", 2)

    run(scenario)


@pytest.mark.parametrize(
    ("round_trip", "second", "resent"),
    [(60, [CLOSE], True), (60, [OK, CLOSE], False), (0.01, [0.05, CLOSE], False)],
    ids=["crossed", "answer_begun", "worked_on"],
)
def test_only_a_call_that_crossed_the_close_of_an_idle_connection_is_sent_again(
    run, monkeypatch, round_trip, second, resent
):
    monkeypatch.setattr(connection, "ROUND_TRIP_SECONDS", round_trip)

    async def scenario(rig):
        await rig.serve([HELLO], second, [CLOSE])
        await rig.fetch()
        with pytest.raises(httpx.ReadError):
            await rig.fetch()
        assert rig.connections == 1 + resent

    run(scenario)


def test_a_handshake_that_gets_no_answer_is_given_up(run):
    async def listen_only(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            await reader.read()

    async def scenario(rig):
        rig.origin = Origin("127.0.0.1", await rig.listen(listen_only), True)
        with pytest.raises(httpx.ConnectError, match="timed out"):
            await asyncio.wait_for(rig.fetch(connect=0.1), 20)

    run(scenario)


def test_a_resent_call_is_answered(run, monkeypatch):
    monkeypatch.setattr(connection, "ROUND_TRIP_SECONDS", 60)

    async def scenario(rig):
        await rig.serve([HELLO], [CLOSE], [HELLO])
        assert [await rig.fetch(), await rig.fetch()] == [b"hello"] * 2

    run(scenario)


@pytest.mark.parametrize("after", [[], [CLOSE], [DROP]], ids=["open", "closed", "dropped"])
def test_a_refusal_that_comes_while_the_body_is_being_sent_is_read(run, after):
    async def scenario(rig):
        await rig.serve([b"HTTP/1.1 413 Too Large\r\nContent-Length: 4\r\n\r\nless", *after], [HELLO])
        assert [await rig.fetch("POST", body=b"x" * 2**24), await rig.fetch()] == [b"less", b"hello"]

    run(scenario)


def test_a_body_that_was_compressed_unasked_is_read(run):
    packed = gzip.compress(b"hello")
    head = OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(packed)

    async def scenario(rig):
        await rig.serve([head + packed[:12], 0.01, packed[12:]], [HELLO])
        assert [await rig.fetch(), await rig.fetch(), rig.connections] == [b"hello", b"hello", 1]

    run(scenario)


def test_an_abandoned_stream_is_closed(run):
    async def scenario(rig):
        await rig.serve([CHUNKED + b"5\r\nhello\r\n"])
        (await rig.open()).close()
        assert await rig.sees_a_close()

    run(scenario)


def test_an_idle_connection_is_closed_in_time(run, monkeypatch):
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0.05)

    async def scenario(rig):
        await rig.serve([HELLO])
        await rig.fetch()
        assert await rig.sees_a_close()

    run(scenario)


def test_the_answer_to_head_has_no_body(run):
    async def scenario(rig):
        await rig.serve([HELLO[:-5]], [HELLO])
        assert [await rig.fetch("HEAD"), await rig.fetch()] == [b"", b"hello"]

    run(scenario)


def test_a_slow_reader_holds_the_provider_back_and_is_not_its_silence(run):
    size = 2**26

    async def scenario(rig):
        await rig.serve([OK + b"Content-Length: %d\r\n\r\n" % size, *[b"x" * 2**20] * 64])
        chunks = (await rig.open(silence=1)).chunks()
        first = await anext(chunks)
        await asyncio.sleep(1.2)
        assert rig.written < size / 2
        assert len(first) + sum([len(chunk) async for chunk in chunks]) == size

    run(scenario)


def test_tls_needs_a_trusted_certificate_for_the_name(run, certificate, monkeypatch):
    context, trusted = certificate

    async def scenario(rig):
        await rig.serve([HELLO], [HELLO, CLOSE], tls=context)
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            await rig.fetch()
        monkeypatch.setenv("SSL_CERT_FILE", trusted)
        dialing._tls.cache_clear()
        assert [await rig.fetch(), await rig.fetch(), rig.connections] == [b"hello", b"hello", 1]
        rig.origin = rig.origin._replace(host="127.0.0.1")
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            await rig.fetch()

    run(scenario)


def test_a_proxy_tunnels_tls_for_those_who_know_its_password(run, certificate, monkeypatch):
    context, trusted = certificate
    monkeypatch.setenv("SSL_CERT_FILE", trusted)

    async def pipe(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)

    async def scenario(rig):
        async def proxy(reader, writer):
            head = await reader.readuntil(b"\r\n\r\n")
            if not head.startswith(b"CONNECT localhost:%d " % rig.origin.port) or b"Basic bWU6cEBzcw==" not in head:
                writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
                return writer.close()
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", rig.origin.port)
            writer.write(OK + b"\r\n")
            return await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

        await rig.serve([HELLO], tls=context)
        port = await rig.listen(proxy)
        rig.origin = rig.origin._replace(proxy=f"http://me:p%40ss@127.0.0.1:{port}")
        assert await rig.fetch() == b"hello"
        rig.origin = rig.origin._replace(proxy=f"http://127.0.0.1:{port}")
        with pytest.raises(httpx.ConnectError, match="the proxy refused"):
            await rig.fetch()

    run(scenario)


def test_tls_that_ends_without_notice_loses_no_body_and_hides_no_cut(run, certificate, monkeypatch):
    context, trusted = certificate
    monkeypatch.setenv("SSL_CERT_FILE", trusted)

    async def scenario(rig):
        await rig.serve([HELLO, DROP], [OK + b"\r\nhello", DROP], [HELLO[:-1], DROP], tls=context)
        for _ in range(2):
            assert await rig.fetch() == b"hello"
            await asyncio.sleep(0.05)
        with pytest.raises(httpx.ReadError):
            await rig.fetch()

    run(scenario)


@pytest.mark.parametrize(
    ("url", "own", "chosen"),
    [
        ("https://api.example", None, "http://proxy.example:3128"),
        ("https://api.example", "http://own.example", "http://own.example"),
        ("https://llm.inside.example", None, None),
        ("https://localhost", None, None),
        ("https://[::1]", None, None),
        ("http://api.example", None, None),
    ],
)
def test_the_environment_names_the_proxy_for_hosted_providers(monkeypatch, url, own, chosen):
    monkeypatch.setenv("https_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", ".inside.example")
    assert Origin.of(httpx.URL(url), own).proxy == chosen


@pytest.mark.parametrize("proxy", ["socks5://127.0.0.1:1", "http://127.0.0.1:port", "http://"])
def test_a_proxy_of_another_kind_is_named(run, proxy):
    async def scenario(rig):
        await rig.serve()
        rig.origin = rig.origin._replace(proxy=proxy)
        with pytest.raises(httpx.ConnectError, match="HTTPS_PROXY"):
            await rig.fetch()

    run(scenario)
