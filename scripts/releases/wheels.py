"""A wheel that holds the binary and no Python. An installer puts what is in `.data/scripts` on the PATH."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from . import archives
from .platforms import Platform
from .project import LICENSE, ROOT, SUMMARY


def python_version(version: str) -> str:
    """PEP 440 writes 1.2.3-rc.1 as 1.2.3rc1."""
    return version.replace("-alpha.", "a").replace("-beta.", "b").replace("-rc.", "rc")


def pack(folder: Path, version: str, platform: Platform) -> None:
    stem = f"keelgate-{python_version(version)}"
    metadata = [
        "Metadata-Version: 2.4",
        "Name: keelgate",
        f"Version: {python_version(version)}",
        f"Summary: {SUMMARY}",
        f"License-Expression: {LICENSE}",
        "License-File: LICENSE",
        "Description-Content-Type: text/markdown",
        "",
        (ROOT / "README.md").read_text("utf-8"),
    ]
    layout = ["Wheel-Version: 1.0", "Generator: keelgate", "Root-Is-Purelib: false"]
    layout += [f"Tag: py3-none-{tag}" for tag in platform.wheel_tags]
    with TemporaryDirectory() as stage:
        archives.unpack_program(folder, version, platform, Path(stage, f"{stem}.data/scripts"))
        info = Path(stage, f"{stem}.dist-info")
        (info / "licenses").mkdir(parents=True)
        shutil.copyfile(ROOT / "LICENSE", info / "licenses/LICENSE")
        (info / "METADATA").write_text("\n".join(metadata), "utf-8")
        (info / "WHEEL").write_text("\n".join(layout) + "\n")
        # The PyPA's tool writes RECORD, and names the file after the tags.
        subprocess.run(["wheel", "pack", "--dest-dir", folder, stage], check=True)
