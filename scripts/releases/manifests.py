"""The files that tell krew and Homebrew where each archive is, and what its checksum must be."""

import re
from pathlib import Path

from . import archives
from .platforms import PLATFORMS, Platform
from .project import LICENSE, SUMMARY, ReleaseError

# Nothing that this lets through needs an escape in YAML or Ruby.
REPOSITORY_URL = re.compile(r"https?://[A-Za-z0-9.-]+(:\d+)?(/[A-Za-z0-9._-]+)+")

KREW = """\
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: keelgate
spec:
  version: v{version}
  homepage: {homepage}
  shortDescription: {summary}
  description: |
    Answers who can do what in a cluster, and why. Logs in with single
    sign-on or AWS IAM, and confines a deploy to one namespace.
  platforms:
{platforms}"""

KREW_PLATFORM = """\
  - selector:
      matchLabels:
        os: {platform.os}
        arch: {platform.arch}
    uri: {url}
    sha256: "{sha256}"
    bin: {platform.program}
"""

FORMULA = """\
class Keelgate < Formula
  desc "{summary}"
  homepage "{homepage}"
  version "{version}"
  license "{license}"

  on_macos do
{darwin}  end

  on_linux do
{linux}  end

  def install
    bin.install "keelgate"
    bin.install_symlink "keelgate" => "kubectl-keelgate"
    generate_completions_from_executable(bin/"keelgate", "completion")
  end

  test do
    assert_match version.to_s, shell_output("#{{bin}}/keelgate --version")
    assert_match(/^yes/, shell_output("#{{bin}}/keelgate can-i get pods --as alex --as-group system:masters"))
  end
end
"""

FORMULA_PLATFORM = """\
    on_{processor} do
      url "{url}"
      sha256 "{sha256}"
    end
"""


def write(folder: Path, version: str, repository_url: str) -> None:
    if not REPOSITORY_URL.fullmatch(repository_url):
        raise ReleaseError(f"the repository's URL {repository_url!r} must be like https://HOST/OWNER/NAME")

    def entry(template: str, platform: Platform) -> str:
        archive = archives.find(folder, version, platform)
        return template.format(
            platform=platform,
            processor={"amd64": "intel", "arm64": "arm"}[platform.arch],
            url=f"{repository_url}/releases/download/v{version}/{archive.name}",
            sha256=archives.sha256(archive),
        )

    about = {"version": version, "homepage": repository_url, "summary": SUMMARY, "license": LICENSE}
    platforms = "".join(entry(KREW_PLATFORM, platform) for platform in PLATFORMS.values())
    systems = {
        os: "".join(entry(FORMULA_PLATFORM, platform) for platform in PLATFORMS.values() if platform.os == os)
        for os in ("darwin", "linux")
    }
    # Both tools take the package's name from the file's.
    (folder / "keelgate.yaml").write_text(KREW.format(**about, platforms=platforms))
    (folder / "keelgate.rb").write_text(FORMULA.format(**about, **systems))
