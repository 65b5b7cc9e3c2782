"""A scope from start to exit, beside Helm's own start."""

import json
import time
from pathlib import Path
from statistics import median

from benchmarks.harness import LOOPBACK, Bench, Row, free_port
from benchmarks.webhook import make_certificate


def milliseconds(bench: Bench, *command: str | Path) -> float:
    started = time.perf_counter()
    bench.run(*command)
    return (time.perf_counter() - started) * 1000


def run(bench: Bench) -> list[Row]:
    make_certificate(bench)
    # A scope asks its cluster nothing until its command does.
    cluster = {"server": f"https://{LOOPBACK}:{free_port()}", "certificate-authority": "tls.crt"}
    kubeconfig = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "c", "user": {"token": "unused"}}],
    }
    (bench.folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    scope = (bench.keelgate, "scope", "run", "shop", "--kubeconfig=kubeconfig", "--", "/bin/true")
    helm = (bench.tools.parent / "helm4/bin/helm", "version")
    turns = [(milliseconds(bench, *scope), milliseconds(bench, *helm)) for _ in range(10 * bench.rounds)]
    ours, theirs = (median(times) for times in zip(*turns, strict=True))
    return [
        Row("scope: start to exit, median", ours, "ms", ("helm version", theirs), "ratio under 1"),
        Row("scope: peak RSS", bench.measure(*scope).peak_mebibytes, "MiB", aim="under 30 MiB"),
    ]
