"""The platforms of a release, and each packager's names for them.

deploy/github-action/install.sh and .github/workflows/release.yml list the same targets.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Platform:
    target: str
    # Go's names, which krew and images use.
    os: str
    arch: str
    wheel_tags: tuple[str, ...]

    @property
    def program(self) -> str:
        return "keelgate.exe" if self.os == "windows" else "keelgate"

    def archive(self, version: str) -> str:
        return f"keelgate-{version}-{self.target}.{'zip' if self.os == 'windows' else 'tar.gz'}"


def static_linux_tags(machine: str) -> tuple[str, ...]:
    """A static binary needs no C library, so one wheel serves systems with glibc and with musl."""
    return tuple(f"{system}_{machine}" for system in ("manylinux_2_17", "manylinux2014", "musllinux_1_1"))


PLATFORMS = {
    platform.target: platform
    for platform in (
        Platform("x86_64-unknown-linux-gnu", "linux", "amd64", static_linux_tags("x86_64")),
        Platform("aarch64-unknown-linux-gnu", "linux", "arm64", static_linux_tags("aarch64")),
        Platform("x86_64-apple-darwin", "darwin", "amd64", ("macosx_11_0_x86_64",)),
        Platform("aarch64-apple-darwin", "darwin", "arm64", ("macosx_11_0_arm64",)),
        Platform("x86_64-pc-windows-msvc", "windows", "amd64", ("win_amd64",)),
    )
}
