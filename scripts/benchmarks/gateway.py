"""The gateway beside `kubectl proxy` and nginx, all in front of one real kube-apiserver.

Each reaches it over TLS, and impersonates the same user. Clients reach the gateway and nginx over TLS too, but
`kubectl proxy` has only plain HTTP.

The two kinds of token are compared in front of an nginx that answers at once, where a login is a larger share of the
work. That nginx is also the issuer of the OIDC token.
"""

import asyncio
import base64
import json
import resource
import shutil
import ssl
import subprocess
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from string import Template
from threading import Thread
from urllib.parse import urlsplit
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from benchmarks.harness import LOOPBACK, Bench, Row, Server, free_port
from benchmarks.token import KEYS
from benchmarks.webhook import DATA, Contender, make_certificate, measure

PATH = "/api/v1/namespaces/shop/pods/web"
POD = json.dumps({"kind": "Pod", "metadata": {"name": "web", "annotations": {"filler": "x" * 2000}}})
ARN = "arn:aws:iam::111122223333:user/dana"


def encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def make_token(bench: Bench, issuer: str) -> str:
    """An OIDC token, and the files by which the stand-in serves as its issuer."""
    openssl = bench.tools / "bin/openssl"
    bench.run(openssl, "genrsa", "-out", "issuer.key", "2048")
    bench.run(openssl, "rsa", "-in", "issuer.key", "-noout", "-modulus")
    modulus = bytes.fromhex((bench.folder / "output.txt").read_text().partition("=")[2])
    key = {"kty": "RSA", "alg": "RS256", "use": "sig", "kid": "1", "n": encoded(modulus), "e": "AQAB"}
    (bench.folder / "issuer.json").write_text(json.dumps({"issuer": issuer, "jwks_uri": f"{issuer}/", "keys": [key]}))
    jwt = {
        "issuer": {
            "url": issuer,
            "audiences": ["bench"],
            "certificateAuthority": (bench.folder / "tls.crt").read_text(),
        },
        "claimMappings": {"username": {"claim": "sub", "prefix": ""}, "groups": {"claim": "groups", "prefix": ""}},
    }
    authn = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthenticationConfiguration", "jwt": [jwt]}
    (bench.folder / "authn.json").write_text(json.dumps(authn))

    claims = {"iss": issuer, "aud": "bench", "sub": "dana", "groups": ["developers"], "exp": int(time.time()) + 3600}
    signed = ".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "1"}, claims))
    (bench.folder / "signed.txt").write_text(signed)
    bench.run(openssl, "dgst", "-sha256", "-sign", "issuer.key", "-out", "signature.bin", "signed.txt")
    return f"{signed}.{encoded((bench.folder / 'signature.bin').read_bytes())}"


def fill_in(bench: Bench, template: str, **values: object) -> str:
    (bench.folder / template).write_text(Template((DATA / template).read_text()).substitute(values))
    return template


def serve_nginx(bench: Bench, stack: ExitStack, template: str, port: int, **values: object) -> Server:
    config = fill_in(bench, template, port=port, **values)
    nginx = (bench.tools / "sbin/nginx", "-p", bench.folder, "-e", "stderr", "-c", config)
    return stack.enter_context(bench.serve(port, *nginx))


def serve_gateway(bench: Bench, stack: ExitStack, template: str, kubeconfig: str | Path, *wrapper: str) -> Server:
    port = free_port()
    # A running gateway reloads what changes, so each has files of its own.
    shutil.copy(bench.folder / kubeconfig, bench.folder / f"{port}.kubeconfig")
    config = fill_in(bench, template, port=port)
    return stack.enter_context(bench.serve(port, *wrapper, bench.keelgate, "serve", "--config", config))


def start_cluster(bench: Bench, stack: ExitStack) -> Path:
    """Run kube-apiserver with a pod that the developers may read, and return an administrator's kubeconfig."""
    environment = bench.environment | {"KEELGATE_TOOLS": str(bench.tools.parent)}
    pipe = subprocess.PIPE
    lab = stack.enter_context(subprocess.Popen([bench.lab, "api-server"], env=environment, stdin=pipe, stdout=pipe))
    if lab.stdout is None or not (kubeconfig := lab.stdout.readline().decode().strip()):
        raise SystemExit("kube-apiserver did not start")
    bench.run(bench.tools / "bin/kubectl", "create", f"--kubeconfig={kubeconfig}", "-f", DATA / "shop.yaml")
    return Path(kubeconfig)


def start_proxies(bench: Bench, stack: ExitStack, kubeconfig: Path) -> tuple[Contender, Contender, Contender]:
    ours = serve_gateway(bench, stack, "gateway.yaml", kubeconfig)
    port = free_port()
    flags = (f"--kubeconfig={kubeconfig}", f"--port={port}", "--as=dana", "--as-group=developers")
    kubectl = stack.enter_context(bench.serve(port, bench.tools / "bin/kubectl", "proxy", *flags))
    settings = json.loads(kubeconfig.read_text())
    cluster, token = urlsplit(settings["clusters"][0]["cluster"]["server"]).port, settings["users"][0]["user"]["token"]
    nginx = serve_nginx(bench, stack, "proxy.conf", free_port(), cluster=cluster, token=token)
    return (
        Contender("Keelgate", ours, PATH),
        Contender("kubectl proxy", kubectl, PATH, "http"),
        Contender("nginx as a proxy", nginx, PATH),
    )


class Sts(BaseHTTPRequestHandler):
    """Vouches for any token. It is asked once, before the measuring starts."""

    def do_GET(self) -> None:
        caller = {"Account": "111122223333", "Arn": ARN, "UserId": "AIDABENCH000000000000"}
        reply = json.dumps({"GetCallerIdentityResponse": {"GetCallerIdentityResult": caller}}).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(reply), reply))


def serve_with_both_logins(bench: Bench, stack: ExitStack, cluster: int) -> tuple[Server, str]:
    """A gateway that takes IAM tokens too, and such a token for the same user."""
    sts = stack.enter_context(HTTPServer((LOOPBACK, 0), Sts))
    Thread(target=sts.serve_forever).start()
    stack.callback(sts.shutdown)
    users = [{"userARN": ARN, "username": "dana", "groups": ["developers"]}]
    (bench.folder / "iam.json").write_text(json.dumps({"clusterID": "bench", "server": {"mapUsers": users}}))
    settings = KEYS | {"AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{sts.server_port}"}
    command = ("/usr/bin/env", *(f"{name}={value}" for name, value in settings.items()))
    bench.run(*command, bench.keelgate, "token", "--token-only", "-i", "bench")
    token = (bench.folder / "output.txt").read_text().strip()
    kubeconfig = fill_in(bench, "upstream.kubeconfig", cluster=cluster)
    return serve_gateway(bench, stack, "logins.yaml", kubeconfig, *command), token


def compare(bench: Bench, *loads: tuple[Contender, str | None]) -> None:
    """Check that each passes the pod on to whoever has its token, and then measure them in turns."""
    tls = ssl.create_default_context(cafile=bench.folder / "tls.crt")
    for contender, token in loads:
        request = Request(contender.url, headers={"Authorization": f"Bearer {token}"} if token else {})
        with build_opener(ProxyHandler({}), HTTPSHandler(context=tls)).open(request, timeout=30) as response:
            if json.load(response)["metadata"]["name"] != "web":
                raise SystemExit(f"{contender.name} did not pass the reply on")
    for contender, token in loads * bench.rounds:
        header = [f"--header=Authorization: Bearer {token}"] if token else []
        measure(bench, contender, "--script=summary.lua", *header)


async def memory_with_watches(bench: Bench, gateway: Server, cluster: int, token: str, count: int) -> float:
    """Peak MiB once `count` watches, each on a connection of its own, have had one event and then fall idle."""
    open_ends = []

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await reader.readuntil(b"\r\n\r\n")
        writer.write(f"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{len(POD) + 1:x}\r\n{POD}\n\r\n".encode())
        open_ends.append(writer)

    async def watch(tls: ssl.SSLContext) -> None:
        reader, writer = await asyncio.open_connection(LOOPBACK, gateway.port, ssl=tls)
        writer.write(f"GET /api/v1/pods?watch=1 HTTP/1.1\r\nHost: k\r\nAuthorization: Bearer {token}\r\n\r\n".encode())
        if b" 200 " not in (status := await reader.readline()):
            raise SystemExit(f"a watch got {status!r}")
        await reader.readuntil(POD.encode())
        open_ends.append(writer)

    own = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    own.load_cert_chain(bench.folder / "tls.crt", bench.folder / "tls.key")
    server = await asyncio.start_server(answer, LOOPBACK, cluster, ssl=own)
    client = ssl.create_default_context(cafile=bench.folder / "tls.crt")
    for _ in range(count // 50):
        await asyncio.wait_for(asyncio.gather(*(watch(client) for _ in range(50))), 30)
    memory = gateway.peak_mebibytes()
    server.close()
    for writer in open_ends:
        writer.transport.abort()
    return memory


def run(bench: Bench) -> list[Row]:
    make_certificate(bench)
    shutil.copy(DATA / "guardrails.yaml", bench.folder)
    (bench.folder / "pod.json").write_text(POD)
    stand_in, watches = free_port(), 500 if bench.quick else 5000
    token = make_token(bench, f"https://{LOOPBACK}:{stand_in}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        serve_nginx(bench, stack, "cluster.conf", stand_in)
        with ExitStack() as real:
            ours, kubectl, nginx = start_proxies(bench, real, start_cluster(bench, real))
            # kubectl proxy would pass a client's token on in place of its own.
            compare(bench, (ours, token), (nginx, token), (kubectl, None))
        both, iam_token = serve_with_both_logins(bench, stack, stand_in)
        oidc, iam = Contender("an OIDC token", both, PATH), Contender("an IAM token", both, PATH)
        compare(bench, (oidc, token), (iam, iam_token))
        streaming = free_port()
        gateway = serve_gateway(bench, stack, "gateway.yaml", fill_in(bench, "upstream.kubeconfig", cluster=streaming))
        memory = asyncio.run(memory_with_watches(bench, gateway, streaming, token, watches))

    per_request = "gateway: CPU per request"
    return [
        Row(per_request, ours.cpu[1], "µs", kubectl.cpu),
        Row(per_request, ours.cpu[1], "µs", nginx.cpu, "ratio at most 1.1, aim under 1"),
        Row("gateway: p99, 8 busy connections", ours.p99[1], "µs", kubectl.p99),
        Row("gateway, stand-in cluster: CPU, cached OIDC token", oidc.cpu[1], "µs", iam.cpu, "ratio at most 1"),
        Row(f"gateway: peak RSS with {watches:,} idle watches", memory, "MiB", aim="under 300 MiB"),
    ]
