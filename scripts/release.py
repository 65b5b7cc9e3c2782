"""The steps of a release. Each works on one folder of release files. Run by scripts/release."""

import argparse
import subprocess
import sys
from pathlib import Path

from releases import archives, chart, checks, image, manifests, wheels
from releases.platforms import PLATFORMS
from releases.project import ReleaseError, agreed_version


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="scripts/release", description=__doc__)
    steps = top.add_subparsers(dest="step", required=True)
    steps.add_parser("version", help="print the version, if every place agrees on it").add_argument("--tag")

    def step(name: str, summary: str, *, has_target: bool = False) -> argparse.ArgumentParser:
        added = steps.add_parser(name, help=summary)
        added.add_argument("folder", type=lambda text: Path(text).absolute())
        if has_target:
            added.add_argument("--target", required=True, choices=PLATFORMS)
        return added

    step("archive", "pack a binary", has_target=True).add_argument("--binary", required=True, type=Path)
    step("check-archive", "unpack this machine's archive and run it", has_target=True)
    step("wheel", "make a wheel of an archive; needs wheel", has_target=True)
    step("check-wheel", "install this machine's wheel in an empty virtual environment and run it")
    step("check-installer", "have the pipelines' installer fetch this machine's archive from loopback")
    step("image", "make the image of the Linux archives; needs buildah")
    finish = step("finish", "add the wheels, the chart, the manifests and SHA256SUMS; needs wheel and helm")
    finish.add_argument("--repository-url", required=True, help="whose releases will hold the files")
    finish.add_argument("--image", default="", help="the chart's image, without a tag")
    return top


def main(arguments: argparse.Namespace) -> None:
    version = agreed_version(getattr(arguments, "tag", None))
    match arguments.step:
        case "version":
            print(version)
        case "archive":
            print("packed", archives.pack(arguments.folder, version, PLATFORMS[arguments.target], arguments.binary))
        case "check-archive":
            checks.check_archive(arguments.folder, version, PLATFORMS[arguments.target])
        case "wheel":
            wheels.pack(arguments.folder, version, PLATFORMS[arguments.target])
        case "check-wheel":
            checks.check_wheel(arguments.folder, version)
        case "check-installer":
            checks.check_installer(arguments.folder, version)
        case "image":
            image.build(arguments.folder, version)
        case "finish":
            manifests.write(arguments.folder, version, arguments.repository_url)
            chart.pack(arguments.folder, arguments.image)
            for platform in PLATFORMS.values():
                wheels.pack(arguments.folder, version, platform)
            archives.write_checksums(arguments.folder)


if __name__ == "__main__":
    try:
        main(parser().parse_args())
    except (ReleaseError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"scripts/release: {error}")
