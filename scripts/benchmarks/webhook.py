"""The webhook over TLS, beside OPA with the same rule and nginx with a fixed reply.

All three get the same reviews from wrk, over kept-alive HTTP/1.1 connections, with the same certificate.
"""

import itertools
import json
import shutil
import ssl
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from http.client import HTTPSConnection
from pathlib import Path
from statistics import median
from string import Template

from benchmarks.harness import LOOPBACK, Bench, Row, Server, free_port

DATA = Path(__file__).parent / "data"
CONNECTIONS = 8


@dataclass
class Contender:
    name: str
    server: Server
    path: str
    scheme: str = "https"
    cpu_microseconds: list[float] = field(default_factory=list)
    p99_microseconds: list[float] = field(default_factory=list)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{LOOPBACK}:{self.server.port}{self.path}"


def reviews() -> dict[str, bool]:
    """Bodies that reach every part of the rule, each with whether the rule denies it."""
    made = {}
    for index, (resource, namespace, team, break_glass, verb) in enumerate(
        itertools.product(
            ["secrets", "pods", "configmaps"],
            ["prod-eu", "prod-us", "staging", ""],
            ["developers", "support", "platform"],
            [False, True],
            ["get", "list", "watch", "delete"],
        )
    ):
        spec = {
            "user": f"user-{index}",
            "groups": [team, "system:authenticated"],
            "extra": {"example.com/break-glass" if break_glass else "example.com/session": ["1"]},
            "resourceAttributes": {"verb": verb, "version": "v1", "resource": resource, "namespace": namespace},
        }
        body = json.dumps({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec})
        made[body] = resource == "secrets" and namespace != "staging" and team != "platform" and not break_glass
    return made


def start(bench: Bench, stack: ExitStack) -> list[Contender]:
    def serve(config: str, *command: str | Path) -> Server:
        port = free_port()
        (bench.folder / config).write_text(Template((DATA / config).read_text()).substitute(port=port))
        return stack.enter_context(bench.serve(port, *command))

    shutil.copy(DATA / "guardrails.yaml", bench.folder)
    keelgate = serve("keelgate.yaml", bench.keelgate, "serve", "--config", "keelgate.yaml")
    nginx = serve("nginx.conf", bench.tools / "sbin/nginx", "-p", bench.folder, "-e", "stderr", "-c", "nginx.conf")
    port = free_port()
    flags = f"run --server --skip-version-check --log-level=error --addr={LOOPBACK}:{port}"
    tls = ("--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key")
    opa = stack.enter_context(
        bench.serve(port, bench.tools / "bin/opa", *flags.split(), *tls, DATA / "guardrails.rego")
    )
    return [
        Contender("Keelgate", keelgate, "/authorize/guardrails"),
        Contender("OPA", opa, "/v0/data/guardrails/review"),
        Contender("nginx", nginx, "/"),
    ]


def verify(bench: Bench, contender: Contender, expected: dict[str, bool]) -> None:
    tls = ssl.create_default_context(cafile=bench.folder / "tls.crt")
    with closing(HTTPSConnection(LOOPBACK, contender.server.port, context=tls, timeout=30)) as connection:
        for body, denied in expected.items():
            connection.request("POST", contender.path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            reply = response.read().decode()
            status = json.loads(reply)["status"] if response.status == 200 else None
            if status is None or status["allowed"] or status.get("denied", False) != denied:
                raise SystemExit(f"{contender.name} answered {response.status} {reply} to {body}")


def measure(bench: Bench, contender: Contender, *flags: str) -> None:
    """One round of wrk, whose script must print the line of summary.lua."""
    shutil.copy(DATA / "summary.lua", bench.folder)
    load = ("--threads=1", f"--connections={CONNECTIONS}", f"--duration={1 if bench.quick else 3}s")
    before = contender.server.cpu_seconds()
    bench.run(bench.tools / "bin/wrk", *load, *flags, contender.url, output="wrk.txt")
    spent = contender.server.cpu_seconds() - before
    result = json.loads((bench.folder / "wrk.txt").read_text().splitlines()[-1])
    if result["errors"] or not result["requests"]:
        raise SystemExit(f"{contender.name} failed under load: {result}")
    contender.cpu_microseconds.append(spent / result["requests"] * 1e6)
    contender.p99_microseconds.append(result["p99"])


def make_certificate(bench: Bench) -> None:
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt -subj /CN=bench"
    )
    bench.run(bench.tools / "bin/openssl", *request.split(), "-addext", f"subjectAltName=IP:{LOOPBACK}")


def run(bench: Bench) -> list[Row]:
    expected = reviews()
    (bench.folder / "reviews.jsonl").write_text("\n".join(expected))
    make_certificate(bench)
    with ExitStack() as stack:
        ours, opa, nginx = contenders = start(bench, stack)
        verify(bench, ours, expected)
        verify(bench, opa, expected)
        verify(bench, nginx, dict.fromkeys(expected, False))
        # In turns, so that a busy spell on the machine falls on all of them.
        for contender in contenders * bench.rounds:
            measure(bench, contender, f"--script={DATA / 'reviews.lua'}")
        our_memory, opa_memory = ours.server.peak_mebibytes(), opa.server.peak_mebibytes()

    cpu, p99 = median(ours.cpu_microseconds), median(ours.p99_microseconds)
    return [
        Row("webhook: CPU per decision", cpu, "µs", ("OPA", median(opa.cpu_microseconds)), "ratio at most 0.2"),
        Row("webhook: CPU per decision", cpu, "µs", ("nginx, fixed reply", median(nginx.cpu_microseconds)), "aim 1.3"),
        Row(f"webhook: p99, {CONNECTIONS} busy connections", p99, "µs", ("OPA", median(opa.p99_microseconds))),
        Row("webhook: peak RSS", our_memory, "MiB", ("OPA", opa_memory), "under 30 MiB"),
    ]
