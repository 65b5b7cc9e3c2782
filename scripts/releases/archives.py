"""The archives and their checksums. Every other package is made from an archive, so all hold the same binary."""

import gzip
import hashlib
import io
import os
import stat
import tarfile
import time
import zipfile
from pathlib import Path

from .platforms import Platform
from .project import ROOT, ReleaseError

CHECKSUMS = "SHA256SUMS"
# A zip file has no way to write an earlier time than 1980.
EARLIEST_ZIP_TIME = 315532800


def pack(folder: Path, version: str, platform: Platform, binary: Path) -> Path:
    """The same files and SOURCE_DATE_EPOCH give the same bytes."""
    members = [(platform.program, binary.read_bytes(), 0o755)]
    members += [(name, (ROOT / name).read_bytes(), 0o644) for name in ("LICENSE", "README.md")]
    moment = int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / platform.archive(version)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as zipped:
            for name, data, mode in members:
                entry = zipfile.ZipInfo(name, time.gmtime(max(moment, EARLIEST_ZIP_TIME))[:6])
                entry.external_attr = (stat.S_IFREG | mode) << 16
                zipped.writestr(entry, data, zipfile.ZIP_DEFLATED)
    else:
        with gzip.GzipFile(path, "wb", compresslevel=6, mtime=0) as stream, tarfile.TarFile(None, "w", stream) as tar:
            for name, data, mode in members:
                header = tarfile.TarInfo(name)
                header.size, header.mode, header.mtime = len(data), mode, moment
                tar.addfile(header, io.BytesIO(data))
    path.with_name(f"{path.name}.sha256").write_text(checksum_line(path), newline="\n")
    return path


def find(folder: Path, version: str, platform: Platform) -> Path:
    path = folder / platform.archive(version)
    if not path.is_file():
        raise ReleaseError(f"{path} is missing: scripts/dist builds it, on a machine of that kind")
    return path


def unpack_program(folder: Path, version: str, platform: Platform, into: Path) -> Path:
    path, program = find(folder, version, platform), into / platform.program
    into.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as zipped:
            program.write_bytes(zipped.read(platform.program))
    else:
        with tarfile.open(path) as tar:
            member = tar.extractfile(platform.program)
            if member is None:
                raise ReleaseError(f"{platform.program} in {path} is no file")
            program.write_bytes(member.read())
    program.chmod(0o755)
    return program


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum_line(path: Path) -> str:
    return f"{sha256(path)}  {path.name}\n"


def write_checksums(folder: Path) -> None:
    """One file takes the place of those that lie beside each archive."""
    for single in folder.glob("*.sha256"):
        single.unlink()
    files = sorted(path for path in folder.iterdir() if path.name != CHECKSUMS)
    (folder / CHECKSUMS).write_text("".join(map(checksum_line, files)), newline="\n")
