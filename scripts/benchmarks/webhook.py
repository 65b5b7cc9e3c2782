"""The webhook over TLS, beside OPA with the same rule and nginx with a fixed reply.

All three get the same reviews from wrk, over kept-alive HTTP/1.1 connections, with the same certificate. Keelgate is
also measured beside itself: with that rule sealed, and with one rule for each of few and of many teams.
"""

import itertools
import json
import random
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
FEW_TEAMS, MANY_TEAMS = 10, 10_000
TEAM_REVIEWS = 2000
VERBS = ["get", "list", "watch", "delete"]
RESOURCES = ["secrets", "pods", "configmaps"]

# Bodies, each with whether it is to be denied.
Reviews = dict[str, bool]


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

    @property
    def cpu(self) -> tuple[str, float]:
        """Its name and its median, as a row takes a baseline."""
        return self.name, median(self.cpu_microseconds)

    @property
    def p99(self) -> tuple[str, float]:
        return self.name, median(self.p99_microseconds)


def review(user: str, group: str, extra: str, verb: str, resource: str, namespace: str) -> str:
    spec = {
        "user": user,
        "groups": [group, "system:authenticated"],
        "extra": {extra: ["1"]},
        "resourceAttributes": {"verb": verb, "version": "v1", "resource": resource, "namespace": namespace},
    }
    return json.dumps({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec})


def reviews(is_sealed: bool = False) -> Reviews:
    """Bodies that reach every part of the rule of guardrails.yaml."""
    made = {}
    namespaces, teams = ["prod-eu", "prod-us", "staging", ""], ["developers", "support", "platform"]
    combinations = itertools.product(RESOURCES, namespaces, teams, [False, True], VERBS)
    for index, (resource, namespace, team, break_glass, verb) in enumerate(combinations):
        extra = "example.com/break-glass" if break_glass else "example.com/session"
        is_protected = resource == "secrets" and namespace != "staging"
        # That would delete those of kube-system too, which the seal guards.
        is_closed = is_sealed and (verb, resource, namespace) == ("delete", "configmaps", "")
        body = review(f"user-{index}", team, extra, verb, resource, namespace)
        made[body] = (is_protected or is_closed) and team != "platform" and not break_glass
    return made


def team_policy(teams: int) -> str:
    """Each team's Secrets are for that team and the platform team."""
    rules = [
        {
            "name": f"team-{team}",
            "effect": "Deny",
            "match": {"apiGroups": [""], "resources": ["secrets"], "namespaces": [f"team-{team}", f"team-{team}-*"]},
            "except": {"groups": [f"team-{team}", "platform"]},
        }
        for team in range(teams)
    ]
    metadata = {"name": "guardrails"}
    return json.dumps({"apiVersion": "keelgate/v1", "kind": "Policy", "metadata": metadata, "rules": rules})


def team_reviews(teams: int) -> Reviews:
    """Owners, neighbours and the platform team ask about teams from all over the Policy, or about all namespaces."""
    made, kinds, owners = {}, random.Random(1), random.Random(2)
    for index in range(TEAM_REVIEWS):
        owner = owners.randrange(teams)
        group = kinds.choice([f"team-{owner}", f"team-{(owner + 1) % teams}", "platform"])
        namespace = kinds.choice([f"team-{owner}", f"team-{owner}-prod", "staging", ""])
        resource = kinds.choice(RESOURCES)
        body = review(f"user-{index}", group, "example.com/session", kinds.choice(VERBS), resource, namespace)
        is_foreign = namespace == "" or (namespace != "staging" and group != f"team-{owner}")
        made[body] = resource == "secrets" and is_foreign and group != "platform"
    return made


def start_keelgate(bench: Bench, stack: ExitStack, name: str, policy: str) -> Contender:
    port = free_port()
    (bench.folder / f"policy-{port}.yaml").write_text(policy)
    (bench.folder / f"{port}.yaml").write_text(Template((DATA / "keelgate.yaml").read_text()).substitute(port=port))
    server = stack.enter_context(bench.serve(port, bench.keelgate, "serve", "--config", f"{port}.yaml"))
    return Contender(name, server, "/authorize/guardrails")


def start_nginx(bench: Bench, stack: ExitStack) -> Contender:
    port = free_port()
    (bench.folder / "nginx.conf").write_text(Template((DATA / "nginx.conf").read_text()).substitute(port=port))
    command = (bench.tools / "sbin/nginx", "-p", bench.folder, "-e", "stderr", "-c", "nginx.conf")
    return Contender("nginx, fixed reply", stack.enter_context(bench.serve(port, *command)), "/")


def start_opa(bench: Bench, stack: ExitStack) -> Contender:
    port = free_port()
    flags = f"run --server --skip-version-check --log-level=error --addr={LOOPBACK}:{port}"
    tls = ("--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key")
    server = bench.serve(port, bench.tools / "bin/opa", *flags.split(), *tls, DATA / "guardrails.rego")
    return Contender("OPA", stack.enter_context(server), "/v0/data/guardrails/review")


def verify(bench: Bench, contender: Contender, expected: Reviews) -> None:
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
    make_certificate(bench)
    policy = (DATA / "guardrails.yaml").read_text()
    with ExitStack() as stack:
        ours = start_keelgate(bench, stack, "unsealed", policy)
        sealed = start_keelgate(bench, stack, "sealed", f"{policy}  seal: Strict\n")
        few = start_keelgate(bench, stack, f"{FEW_TEAMS} rules", team_policy(FEW_TEAMS))
        many = start_keelgate(bench, stack, f"{MANY_TEAMS:,} rules", team_policy(MANY_TEAMS))
        opa, nginx = start_opa(bench, stack), start_nginx(bench, stack)
        loads = [
            (nginx, dict.fromkeys(reviews(), False)),
            (ours, reviews()),
            (sealed, reviews(is_sealed=True)),
            (opa, reviews()),
            (few, team_reviews(FEW_TEAMS)),
            (many, team_reviews(MANY_TEAMS)),
        ]
        for contender, expected in loads:
            verify(bench, contender, expected)
        # In turns, so that a busy spell on the machine falls on all of them.
        for contender, expected in loads * bench.rounds:
            (bench.folder / "reviews.jsonl").write_text("\n".join(expected))
            measure(bench, contender, f"--script={DATA / 'reviews.lua'}")
        our_memory, opa_memory = ours.server.peak_mebibytes(), opa.server.peak_mebibytes()

    per_decision = "webhook: CPU per decision"
    return [
        Row(per_decision, ours.cpu[1], "µs", opa.cpu, "ratio at most 0.2"),
        Row(per_decision, ours.cpu[1], "µs", nginx.cpu, "ratio at most 1.3, aim 1.1"),
        Row(f"{per_decision}, {many.name}", many.cpu[1], "µs", few.cpu, "ratio at most 1.5, aim 1"),
        Row(f"{per_decision}, sealed rule", sealed.cpu[1], "µs", ours.cpu, "ratio at most 1.2"),
        Row(f"webhook: p99, {CONNECTIONS} busy connections", ours.p99[1], "µs", opa.p99),
        Row("webhook: peak RSS", our_memory, "MiB", ("OPA", opa_memory), "under 30 MiB"),
    ]
