"""Measure Keelgate beside other programs in one run, on loopback. Trust the ratios: times belong to the machine."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import analysis, gateway, irsa, rbac_scale, reach, report, repository, scale, scope, token, webhook
from benchmarks.harness import Bench, Row

ROOT = Path(__file__).parents[2]
BENCHMARKS: dict[str, Callable[[Bench], list[Row]]] = {
    "webhook": webhook.run,
    "gateway": gateway.run,
    "rbac-scale": rbac_scale.run,
    "scale": scale.run,
    "reach": reach.run,
    "analysis": analysis.run,
    "report": report.run,
    "repository": repository.run,
    "token": token.run,
    "scope": scope.run,
    "irsa": irsa.run,
}


def build(*arguments: str) -> Path:
    """Build one binary, and return where Cargo put it."""
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics", *arguments]
    messages = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return next(Path(path) for message in messages if (path := json.loads(message).get("executable")))


def build_static() -> Path:
    """The binary that is shipped."""
    command = [str(ROOT / "scripts/dist"), "--build-only"]
    return Path(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip())


def table(rows: list[Row]) -> str:
    lines = [("measure", "value", "beside", "ratio", "aim")]
    for row in rows:
        beside, ratio = "", ""
        if row.baseline:
            name, value = row.baseline
            beside, ratio = f"{name}: {value:.1f} {row.unit}", f"{row.value / value:.3g}"
        lines.append((row.measure, f"{row.value:.1f} {row.unit}", beside, ratio, row.aim))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    cells = [[cell.ljust(width) for cell, width in zip(line, widths, strict=True)] for line in lines]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", action="append", choices=BENCHMARKS, help="run this benchmark; may be repeated")
    parser.add_argument("--binary", type=Path, help="measure this keelgate instead of building a release")
    parser.add_argument("--quick", action="store_true", help="one short round, to see that the benchmarks work")
    parser.add_argument("--tools", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if sys.platform != "linux":
        parser.error("the benchmarks read /proc, so they need Linux")

    keelgate = options.binary.resolve() if options.binary else build_static()
    lab = build("--package", "keelgate-lab", "--bin", "lab")
    rows = []
    for name in options.only or BENCHMARKS:
        print(f"running {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="keelgate-bench-") as folder:
            rows += BENCHMARKS[name](Bench(keelgate, lab, options.tools, Path(folder), options.quick))
    print(f"{os.cpu_count()} cores, {platform.machine()}\n\n{table(rows)}")


main()
