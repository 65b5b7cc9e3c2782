"""One login token from keys in the environment, start to exit, beside `aws eks get-token`."""

import json
import os
import shutil
import statistics
import time
from pathlib import Path

from benchmarks.harness import Bench, Row

IDLE: list[str | Path] = ["/bin/true"]
KEYS = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing", "AWS_REGION": "eu-west-1"}


def milliseconds(bench: Bench, command: list[str | Path]) -> float:
    """Wall time. `subprocess` would add its own work, and with a timeout its polling, to a very short run."""
    output = bench.folder / "token.json"
    redirect = (os.POSIX_SPAWN_OPEN, 1, output, os.O_WRONLY | os.O_CREAT, 0o600)
    output.unlink(missing_ok=True)
    environment = bench.environment | KEYS
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(command[0], tuple(command), environment, file_actions=[redirect]), 0)
    elapsed = time.perf_counter() - started
    if status or (command != IDLE and not json.loads(output.read_text())["status"]["token"].startswith("k8s-aws-v1.")):
        raise SystemExit(f"{command[0]} printed no token")
    return elapsed * 1000


def peak_mebibytes(bench: Bench, command: list[str | Path]) -> float:
    return bench.measure("env", *(f"{name}={value}" for name, value in KEYS.items()), *command).peak_mebibytes


def read_from_disk(bench: Bench) -> Path:
    """A copy that is not in the page cache. A file that was just written is cached, and mapped, in larger pieces."""
    copy = Path(shutil.copy(bench.keelgate, bench.folder / "keelgate"))
    with copy.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return copy


def run(bench: Bench) -> list[Row]:
    ours: list[str | Path] = [bench.keelgate, "token", "-i", "prod"]
    theirs: list[str | Path] = [bench.tools.parent / "aws/bin/aws", "eks", "get-token", "--cluster-name", "prod"]
    # These runs also warm the page cache, and Python's compiled files.
    our_memory, their_memory = peak_mebibytes(bench, ours), peak_mebibytes(bench, theirs)
    our_times, idle_times, their_times = [], [], []
    for _ in range(bench.rounds):
        our_times += [milliseconds(bench, ours) for _ in range(20)]
        idle_times += [milliseconds(bench, IDLE) for _ in range(20)]
        their_times += [milliseconds(bench, theirs) for _ in range(2)]
    our_time, idle_time, their_time = map(statistics.median, (our_times, idle_times, their_times))
    from_disk = peak_mebibytes(bench, [read_from_disk(bench), *ours[1:]])
    name = "aws eks get-token"
    return [
        Row("token: start to exit, median", our_time, "ms", (name, their_time), "ratio at most 0.01"),
        Row("token: start to exit, median", our_time, "ms", ("/bin/true", idle_time), "ratio at most 4, aim 3"),
        Row("token: peak RSS, binary just written", our_memory, "MiB", (name, their_memory), "under 15 MiB"),
        Row("token: peak RSS, binary read from disk", from_disk, "MiB", (name, their_memory), "under 15 MiB"),
    ]
