"""Real Redis in its other shapes, on loopback: behind TLS, under Sentinel, and as a cluster."""

import datetime
import ipaddress
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.redis import RedisServer
from tests.support.waiting import eventually, free_port


def write_certificate(directory):
    """A self-signed certificate for 127.0.0.1. Returns its path and its key's."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test redis")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (directory / "redis.crt").write_bytes(certificate.public_bytes(pem))
    (directory / "redis.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return directory / "redis.crt", directory / "redis.key"


@contextmanager
def tls_redis(directory, *config):
    """Yields a URL. The server wants the client's certificate too."""
    certificate, key = write_certificate(directory)
    files = [f"tls-cert-file {certificate}", f"tls-key-file {key}", f"tls-ca-cert-file {certificate}"]
    with RedisServer("port 0", "tls-port {port}", *files, *config) as server:
        options = f"ssl_certfile={certificate}&ssl_keyfile={key}&ssl_ca_certs={certificate}"
        yield f"rediss://127.0.0.1:{server.port}/0?{options}"


@contextmanager
def sentinel_redis():
    """A master, its replica and one sentinel. The URL also names a sentinel that is down."""
    with ExitStack() as stack:
        master = stack.enter_context(RedisServer("repl-diskless-sync-delay 0"))
        replica = stack.enter_context(RedisServer(f"replicaof 127.0.0.1 {master.port}"))
        eventually(lambda: b"state=online" in master.command("INFO", "replication"))
        watch = [f"sentinel monitor main 127.0.0.1 {master.port} 1", "sentinel down-after-milliseconds main 1500"]
        sentinel = stack.enter_context(RedisServer(*watch, "sentinel failover-timeout main 3000", sentinel=True))
        eventually(lambda: any(b"ok" in row for row in sentinel.command("SENTINEL", "REPLICAS", "main")))
        url = f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}/main"
        yield SimpleNamespace(url=url, master=master, replica=replica, sentinel=sentinel)


@contextmanager
def cluster_redis():
    """Two masters with half of the slots each. The URL names only the first."""
    with ExitStack() as stack:
        nodes = []
        for index in range(2):
            bus = free_port()
            node = stack.enter_context(RedisServer("cluster-enabled yes", f"cluster-port {bus}"))
            node.command("CLUSTER", "ADDSLOTSRANGE", 8192 * index, 8192 * index + 8191)
            node.command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
            if nodes:
                nodes[0].command("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
            nodes.append(node)
        eventually(lambda: all(b"cluster_state:ok" in node.command("CLUSTER", "INFO") for node in nodes))
        yield SimpleNamespace(url=f"redis+cluster://127.0.0.1:{nodes[0].port}", nodes=nodes)
