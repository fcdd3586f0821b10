"""A real kube-apiserver and etcd on loopback. With no kubelet it checks objects, and runs nothing."""

import contextlib
import subprocess

import yaml

from tests.support.programs import needs
from tests.support.waiting import eventually, free_port

TOKEN = "token-for-tests"


@contextlib.contextmanager
def api_server(folder):
    """Yields the path of a kubeconfig."""
    needs("etcd", "kube-apiserver", "kubectl", "openssl")
    etcd, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    subprocess.run(["openssl", "genrsa", "-out", folder / "signing.key", "2048"], check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
    commands = [
        f"etcd --data-dir etcd --listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls {peer}",
        f"kube-apiserver --etcd-servers {etcd} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 "
        f"--secure-port {port} --endpoint-reconciler-type none --cert-dir certs --token-auth-file tokens.csv "
        "--service-account-key-file signing.key --service-account-signing-key-file signing.key "
        "--service-account-issuer https://127.0.0.1 --service-cluster-ip-range 10.0.0.0/24",
    ]
    kubeconfig = folder / "kubeconfig"
    cluster = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
    settings = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": TOKEN}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    kubeconfig.write_text(yaml.safe_dump(settings))
    with contextlib.ExitStack() as stack, (folder / "log").open("wb") as log:
        for command in commands:
            process = stack.enter_context(subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log))
            stack.callback(process.kill)
        ready = ["kubectl", "--kubeconfig", kubeconfig, "--cache-dir", folder / "cache", "get", "--raw", "/readyz"]
        eventually(lambda: subprocess.run(ready, capture_output=True).returncode == 0, timeout=180)
        yield kubeconfig
