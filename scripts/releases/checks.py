"""Runs what was packed, on a machine of the kind that it is for."""

import os
import shutil
import subprocess
import sysconfig
import venv
from collections.abc import Sequence
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from . import archives
from .platforms import Platform
from .project import ROOT, ReleaseError
from .wheels import python_version

EXE = ".exe" if os.name == "nt" else ""
# Signing a token calls nobody.
TOKEN = ["token", "-i", "check", "--token-only"]
KEYS = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing"}


def check_archive(folder: Path, version: str, platform: Platform) -> None:
    with TemporaryDirectory() as stage:
        program = archives.unpack_program(folder, version, platform, Path(stage))
        check_main_job(program, version)
        {"linux": check_static, "darwin": check_macos_libraries, "windows": check_windows_runtime}[platform.os](program)
    print(f"checked {platform.archive(version)}")


def check_wheel(folder: Path, version: str) -> None:
    """pip chooses among the folder's wheels, so this checks their tags too."""
    with TemporaryDirectory() as stage:
        venv.create(stage, with_pip=True, symlinks=os.name != "nt")
        scripts = Path(sysconfig.get_path("scripts", "venv", {"base": stage}))
        install = ["-m", "pip", "--isolated", "install", "--disable-pip-version-check", "--no-index", "--find-links"]
        wanted = f"keelgate=={python_version(version)}"
        subprocess.run([scripts / f"python{EXE}", *install, folder, wanted], check=True)
        check_main_job(scripts / f"keelgate{EXE}", version)


def check_installer(folder: Path, version: str) -> None:
    with TemporaryDirectory() as stage:
        shutil.copytree(folder, Path(stage, f"v{version}"), ignore=shutil.ignore_patterns("*.whl", "*.tar"))
        server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=stage))
        Thread(target=server.serve_forever, daemon=True).start()
        added_path = Path(stage, "path")
        variables = {
            "KEELGATE_INPUT_MODE": "install",
            "KEELGATE_INPUT_VERSION": version,
            "KEELGATE_INPUT_SHA256": (folder / archives.CHECKSUMS).read_text(),
            "KEELGATE_INPUT_DOWNLOAD_URL": f"http://127.0.0.1:{server.server_port}",
            "RUNNER_TEMP": stage,
            "GITHUB_PATH": str(added_path),
        }
        # Left to itself, Windows would find WSL's bash before the one on the PATH.
        command = [shutil.which("bash") or "bash", (ROOT / "deploy/github-action/install.sh").as_posix()]
        subprocess.run(command, env={**os.environ, **variables, "no_proxy": "127.0.0.1"}, check=True)
        check_main_job(Path(added_path.read_text("utf-8").strip(), f"keelgate{EXE}"), version)


def check_main_job(program: Path, version: str) -> None:
    example = ["-f", str(ROOT / "examples/platform")]
    expect([program, "--version"], 0, f"keelgate {version}\n")
    expect([program, "can-i", "list", "secrets", "-A", "--as", "alex", "--as-group", "admins", *example], 1, "no")
    expect([program, "test", *example], 0, "ok")
    expect([program, *TOKEN], 0, "k8s-aws-v1.")


def check_static(program: Path) -> None:
    chroot = shutil.which("chroot", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if chroot is None:
        raise ReleaseError("chroot is not installed")
    as_root = [] if os.geteuid() == 0 else ["unshare", "-r"]
    try:
        expect([*as_root, chroot, program.parent, f"/{program.name}", *TOKEN], 0, "k8s-aws-v1.")
    except ReleaseError as error:
        need = "a static binary, and root or user namespaces"
        raise ReleaseError(f"the binary did not run in an empty chroot, which needs {need}: {error}") from error


def check_macos_libraries(program: Path) -> None:
    """A library of Homebrew's is on every runner, and not on every Mac."""
    listed = subprocess.run(["otool", "-L", program], check=True, capture_output=True, text=True).stdout
    for line in listed.splitlines()[1:]:
        if not line.strip().startswith(("/usr/lib/", "/System/Library/")):
            raise ReleaseError(f"the binary needs a library that macOS does not have: {line.strip()}")


def check_windows_runtime(program: Path) -> None:
    """Visual C++'s runtime is on every runner, and not on a new Windows. The import table names it in plain text."""
    if b"vcruntime140.dll" in program.read_bytes().lower():
        raise ReleaseError("the binary needs VCRUNTIME140.dll: build it with +crt-static")


def expect(command: Sequence[str | Path], code: int, start: str) -> None:
    with TemporaryDirectory() as home:
        # Windows cannot load its network and random-number libraries without SYSTEMROOT.
        kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        environment = {**kept, **KEYS, "HOME": home, "USERPROFILE": home}
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=False)
    if done.returncode != code or not done.stdout.startswith(start):
        raise ReleaseError(
            f"`{' '.join(map(str, command))}` should exit with {code} and print {start!r}, "
            f"but exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
