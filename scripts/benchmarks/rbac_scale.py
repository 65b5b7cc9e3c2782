"""What one RBAC decision of `keelgate review` costs beside kube-apiserver's, and as the cluster grows a hundredfold."""

import json
import subprocess
from collections import Counter

from benchmarks.harness import Bench, Row, Server

SMALL, MIDDLE, LARGE = 1_000, 10_000, 100_000
SEED = 1


def microseconds_per_request(bench: Bench, bindings: int) -> float:
    # Repeated, so that deciding outweighs the noise in loading. RBAC has no cache that a repeat could hit.
    distinct, repeats = (20_000, 1) if bench.quick else (100_000, 4)
    bench.run(bench.lab, "make-cluster", ".", str(bindings), str(distinct), str(SEED))
    requests = bench.folder / "requests.jsonl"
    requests.write_text(requests.read_text() * repeats)
    (bench.folder / "none.jsonl").touch()

    review = (bench.keelgate, "review", "-f", "rbac.json")
    loading, total = [], []
    for _ in range(bench.rounds):
        loading.append(bench.run(*review, "none.jsonl"))
        total.append(bench.run(*review, requests, output="answers.jsonl"))

    with (bench.folder / "answers.jsonl").open() as lines:
        answers = Counter(json.loads(line)["answer"] for line in lines)
    if set(answers) != {"yes", "no"} or answers.total() != distinct * repeats:
        raise SystemExit(f"expected {distinct * repeats} answers, both yes and no: got {answers}")
    # Other work on the machine only ever adds time, so the fastest round is the truest.
    return (min(total) - min(loading)) / answers.total() * 1e6


def apiserver_microseconds_per_request(bench: Bench, bindings: int) -> float:
    """The same state and requests through kube-apiserver's review API, which also pays for HTTPS."""
    requests = 200 if bench.quick else 1000
    command = (bench.lab, "review-server", str(bindings), str(requests), str(SEED))
    environment = bench.environment | {"KEELGATE_TOOLS": str(bench.tools.parent)}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as lab:
        if lab.stdin is None or lab.stdout is None:
            raise SystemExit("the lab has no pipes")
        server, seconds = Server(int(lab.stdout.readline()), 0), []
        for _ in range(bench.rounds):
            before = server.cpu_seconds()
            print(file=lab.stdin, flush=True)
            if not 0 < (allowed := int(lab.stdout.readline())) < requests:
                raise SystemExit(f"expected both answers from kube-apiserver: it allowed {allowed} of {requests}")
            seconds.append(server.cpu_seconds() - before)
    return min(seconds) / requests * 1e6


def run(bench: Bench) -> list[Row]:
    small, middle, large = (microseconds_per_request(bench, bindings) for bindings in (SMALL, MIDDLE, LARGE))
    server = ("kube-apiserver", apiserver_microseconds_per_request(bench, MIDDLE))
    measure = "review: CPU per request at {:,} bindings".format
    return [
        Row(measure(MIDDLE), middle, "µs", server, "ratio at most 0.005, aim 0.002"),
        Row(measure(LARGE), large, "µs", (f"at {SMALL:,}", small), "ratio at most 2, aim 1"),
    ]
