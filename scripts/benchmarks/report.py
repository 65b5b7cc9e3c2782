"""How the report grows with the namespaces, and how soon its page can be used."""

import os
import shutil
import time
from dataclasses import replace
from statistics import median

from benchmarks import estate
from benchmarks.growth import SEED, one_round
from benchmarks.harness import Bench, Cost, Row

# No host name resolves, so Chromium calls nobody as it starts.
BROWSER_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--user-data-dir=profile",
]


def with_estate(bench: Bench, namespaces: int) -> Bench:
    bench = replace(bench, folder=bench.folder / str(namespaces))
    estate.write(bench.folder / "estate", namespaces, SEED)
    return bench


def write_page(bench: Bench) -> Cost:
    return bench.measure(bench.keelgate, "report", "--out=report.html", "-f", "estate")


def milliseconds_to_show(bench: Bench, page: str, wanted: str) -> float:
    """The wall time in which Chromium starts, lays out the page, prints its elements and ends."""
    browser = shutil.which("chromium")
    if browser is None:
        raise SystemExit("chromium is not on the PATH")
    # It refuses to start its sandbox as root.
    flags = [*BROWSER_FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])]

    def once() -> float:
        start = time.monotonic()
        bench.run(browser, *flags, "--dump-dom", f"file://{bench.folder}/{page}")
        return (time.monotonic() - start) * 1000

    took = median(once() for _ in range(3))
    if wanted not in (bench.folder / "output.txt").read_text().partition('<script id="data"')[0]:
        raise SystemExit(f"{page} does not show {wanted!r}")
    return took


def run(bench: Bench) -> list[Row]:
    namespaces = 100 if bench.quick else 2000
    small, large = (with_estate(bench, count) for count in (namespaces // 10, namespaces))
    rounds = [one_round(write_page, small, large) for _ in range(bench.rounds)]
    tenth, whole = sorted(rounds, key=lambda costs: costs[1].cpu_seconds / costs[0].cpu_seconds)[len(rounds) // 2]
    small_size, size = ((it.folder / "report.html").stat().st_size / 1e6 for it in (small, large))

    (large.folder / "empty.html").write_text("<!doctype html><title>empty</title>")
    empty = ("an empty page", milliseconds_to_show(large, "empty.html", "empty"))
    name = f"report of {namespaces:,} namespaces"
    views = {"overview": "report.html", "an administrator": "report.html#/subject?name=Group+platform"}
    return [
        Row(f"{name}: CPU", whole.cpu_seconds * 1000, "ms", ("a tenth", tenth.cpu_seconds * 1000), "ratio at most 13"),
        Row(f"{name}: peak RSS", whole.peak_mebibytes, "MiB", ("a tenth", tenth.peak_mebibytes)),
        Row(f"{name}: size", size, "MB", ("a tenth", small_size), "under 10 MB"),
        *(
            Row(f"{name}: {view} in Chromium", milliseconds_to_show(large, page, "cluster-admin"), "ms", empty, aim)
            for (view, page), aim in zip(views.items(), ["under 2,000 ms more", ""], strict=True)
        ),
    ]
