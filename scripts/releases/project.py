"""What a release says about the project, and its version."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "deploy/helm/keelgate"
SUMMARY = "Decides, explains and enforces Kubernetes access"
LICENSE = "Apache-2.0"
# These are the forms that mean the same to Cargo, Helm, krew, pip and a registry.
VERSION = re.compile(r"\d+\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?")


class ReleaseError(Exception):
    """Something that the person who releases must mend."""


def agreed_version(tag: str | None) -> str:
    """Cargo's version, which the chart, the Helm plugin and any tag must have too."""
    version = str(tomllib.loads((ROOT / "Cargo.toml").read_text("utf-8"))["workspace"]["package"]["version"])
    if not VERSION.fullmatch(version):
        raise ReleaseError(f"the version {version} must be like 1.2.3, or end in -alpha.N, -beta.N or -rc.N")
    places = [
        (CHART / "Chart.yaml", "version"),
        (CHART / "Chart.yaml", "appVersion"),
        (ROOT / "deploy/helm-plugin/plugin.yaml", "version"),
    ]
    others = [
        f"{key} in {path.name} is {found}" for path, key in places if (found := top_level_value(path, key)) != version
    ]
    if tag is not None and tag != f"v{version}":
        others.append(f"the tag is {tag} and not v{version}")
    if others:
        raise ReleaseError(f"Cargo.toml has the version {version}, but {', and '.join(others)}")
    return version


def top_level_value(path: Path, key: str) -> str:
    found = re.search(rf"^{key}: *[\"']?([^\s\"']+)", path.read_text("utf-8"), re.MULTILINE)
    return found[1] if found else "missing"
