"""What the benchmarks share: running programs in a scratch folder, and measuring them."""

import ctypes
import resource
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

LOOPBACK = "127.0.0.1"
COMMAND_SECONDS = 600
START_SECONDS = 30


@dataclass(frozen=True)
class Row:
    """One line of the table. The baseline is a name and a value in the same unit, from the same run."""

    measure: str
    value: float
    unit: str
    baseline: tuple[str, float] | None = None
    aim: str = ""


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    peak_mebibytes: float


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    def cpu_seconds(self) -> float:
        """User and system time so far, over all threads. /proc/PID/stat has the same, but only in steps of 10 ms."""
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)):
            raise SystemExit(f"the server with process ID {self.pid} has ended")
        return time.clock_gettime(clock.value)

    def peak_mebibytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@dataclass(frozen=True)
class Bench:
    keelgate: Path
    lab: Path
    tools: Path
    folder: Path
    quick: bool

    @property
    def rounds(self) -> int:
        return 1 if self.quick else 5

    @property
    def environment(self) -> dict[str, str]:
        """None of the developer's kubeconfig, credentials or proxies."""
        return {"PATH": "/usr/bin:/bin", "HOME": str(self.folder), "AWS_EC2_METADATA_DISABLED": "true"}

    def run(self, *command: str | Path, output: str = "output.txt", good_exits: tuple[int, ...] = (0,)) -> float:
        """Run a command that must succeed, with its standard output in a file, and return its CPU seconds."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        with (self.folder / output).open("w") as stdout:
            done = subprocess.run(
                command,
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=subprocess.PIPE,
                text=True,
                timeout=COMMAND_SECONDS,
            )
        if done.returncode not in good_exits:
            raise SystemExit(f"{command[0]} exited with {done.returncode}:\n{done.stderr}")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime - before.ru_utime + after.ru_stime - before.ru_stime

    def measure(self, *command: str | Path, output: str = "output.txt") -> Cost:
        """The same, with peak memory. A child of Python would count Python's own, so GNU time starts the command."""
        seconds = self.run(self.tools / "bin/time", "--format=%M", "--output=memory.txt", *command, output=output)
        return Cost(seconds, int((self.folder / "memory.txt").read_text()) / 1024)

    @contextmanager
    def serve(self, port: int, *command: str | Path) -> Iterator[Server]:
        """Run a server that is ready once it listens on `port`."""
        log = self.folder / f"server-{port}.log"
        with log.open("w") as output:
            process = subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"{command[0]} did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield Server(process.pid, port)
        finally:
            process.kill()
            process.wait()


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
