"""Install pinned groups of conda-forge programs, each into CACHE/GROUP. Run by scripts/install-tools."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

GROUPS: dict[str, list[str]] = {
    "lab": ["kubernetes-server==1.34.3", "kubernetes-client==1.34.3", "etcd==3.4.16"],
    # KEELGATE_KUBERNETES puts one of these in place of the lab's Kubernetes.
    "kubernetes-1.32": ["kubernetes-server==1.32.3", "kubernetes-client==1.32.3"],
    "kubernetes-1.33": ["kubernetes-server==1.33.4", "kubernetes-client==1.33.4"],
    "aws": [
        "awscli==2.36.47",
        "aws-iam-authenticator==1.11.5",
        "opentofu==1.11.5",
        "terraform-provider-kubernetes==3.1.0",
        "terraform-provider-external==2.4.0",
    ],
    "minio": ["minio-server==2025.01.20.14.49.07"],
    "terraform-aws": ["opentofu==1.11.5", "terraform-provider-aws==6.46.0"],
    # Its plugin.yaml has fewer fields than later ones.
    "helm3.17": ["kubernetes-helm==3.17.3"],
    "helm3": ["kubernetes-helm==3.19.0"],
    "helm4": ["kubernetes-helm==4.2.0"],
    "sso": ["nodejs==22.21.1"],
    # conda-forge has no standard library for macOS that goes with Rust 1.95.
    "platforms": ["rust==1.96.0", "rust-src==1.96.0", "rust-std-aarch64-apple-darwin==1.96.0"],
    # The linter and the type check of the report's scripts.
    "page": ["nodejs==22.21.1"],
    "lint": ["shellcheck==0.11.0"],
    "audit": ["cargo-deny==0.19.0", "actionlint==1.7.12"],
    "bench": ["opa==1.17.0", "nginx==1.31.1", "wrk==4.2.0", "time==1.10", "kubernetes-client==1.34.3"],
}
# Groups that also get npm packages, from the lock file in scripts/npm/GROUP.
NPM = Path(__file__).parent / "npm"


async def ensure(cache: Path, group: str) -> None:
    prefix, specs = cache / group, GROUPS[group]
    # Written last, so an interrupted install is made again.
    receipt = prefix / "installed.txt"
    if receipt.exists() and receipt.read_text().split() == specs:
        return
    print(f"installing {', '.join(specs)} into {prefix}")
    shutil.rmtree(prefix, ignore_errors=True)
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, cache_dir=cache / "packages", show_progress=False)
    receipt.write_text("\n".join(specs))


def ensure_npm(prefix: Path, source: Path) -> None:
    lock, receipt = (source / "package-lock.json").read_text(), prefix / "npm-installed.json"
    if receipt.exists() and receipt.read_text() == lock:
        return
    shutil.copytree(source, prefix, dirs_exist_ok=True)
    path = f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
    command = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(command, cwd=prefix, env={**os.environ, "PATH": path}, check=True)
    receipt.write_text(lock)


async def main(cache: str, *groups: str) -> None:
    for group in groups:
        if group not in GROUPS:
            sys.exit(f"no group named {group!r}: choose from {', '.join(GROUPS)}")
        await ensure(Path(cache), group)
        if (NPM / group).is_dir():
            ensure_npm(Path(cache) / group, NPM / group)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
