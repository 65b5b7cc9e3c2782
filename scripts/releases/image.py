"""One image for every Linux platform, as an OCI archive. The Dockerfile runs no command, so it needs no emulator."""

import shutil
import subprocess
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

from . import archives
from .platforms import PLATFORMS
from .project import ROOT


def build(folder: Path, version: str) -> None:
    # buildah adds to a list that exists, so each run takes a new name.
    manifest = f"localhost/keelgate:{uuid.uuid4().hex}"
    for platform in PLATFORMS.values():
        if platform.os != "linux":
            continue
        with TemporaryDirectory() as context:
            shutil.copy(ROOT / "Dockerfile", context)
            archives.unpack_program(folder, version, platform, Path(context, "dist"))
            command = ["buildah", "build", "--platform", f"linux/{platform.arch}", "--manifest", manifest, context]
            subprocess.run(command, check=True)
    destination = f"oci-archive:{folder / f'keelgate-{version}-image.tar'}"
    subprocess.run(["buildah", "manifest", "push", "--all", "--rm", manifest, destination], check=True)
