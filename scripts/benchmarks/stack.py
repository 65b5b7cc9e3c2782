"""One TenantSet, applied by Keelgate or by OpenTofu to the same moto and kube-apiserver."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import Bench

Command = tuple[str | Path, ...]

# The tool groups that hold each provider.
PROVIDERS = {"aws": "terraform-aws", "kubernetes": "aws"}


@dataclass(frozen=True)
class Stack:
    bench: Bench
    moto: str
    kubeconfig: str

    def command(self, *words: str | Path) -> Command:
        """A command that finds only these servers."""
        settings = {
            "AWS_ENDPOINT_URL": self.moto,
            "AWS_REGION": "eu-west-1",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "KUBECONFIG": self.kubeconfig,
            "CHECKPOINT_DISABLE": "1",
        }
        return ("/usr/bin/env", *(f"{name}={value}" for name, value in settings.items()), *words)

    def irsa(self, *words: str | Path) -> Command:
        return self.command(self.bench.keelgate, "irsa", *words)

    def tofu(self, verb: str, *words: str) -> Command:
        return self.command(self.bench.tools.parent / "terraform-aws/bin/tofu", verb, "-no-color", *words)

    def export(self, tenant_set: str | Path, *flags: str) -> None:
        """Write the export, beside settings that keep OpenTofu to the installed providers and these servers."""
        folder = self.bench.folder
        self.bench.run(*self.irsa("export", "-f", tenant_set, *flags), output="tenants.tf")
        mirrors, required = "", {}
        for name, group in PROVIDERS.items():
            mirror = self.bench.tools.parent / group / "plugins"
            mirrors += f"  filesystem_mirror {{\n    path = {json.dumps(str(mirror))}\n  }}\n"
            required[name] = {"source": str(next(mirror.glob(f"*/hashicorp/{name}")).relative_to(mirror))}
        (folder / ".tofurc").write_text(f"provider_installation {{\n{mirrors}}}\n")
        providers = {
            "aws": {"skip_metadata_api_check": "true", "endpoints": [{"iam": self.moto, "sts": self.moto}]},
            "kubernetes": {"config_path": self.kubeconfig},
        }
        settings = {"terraform": {"required_providers": required}, "provider": providers}
        (folder / "providers.tf.json").write_text(json.dumps(settings))
        self.bench.run(*self.tofu("init"))


@contextmanager
def stack(bench: Bench) -> Iterator[Stack]:
    """Run the servers, which stop when their input is closed."""
    with subprocess.Popen([bench.lab, "irsa-servers"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as lab:
        assert lab.stdout
        moto, kubeconfig = lab.stdout.readline().strip(), lab.stdout.readline().strip()
        if not kubeconfig:
            raise SystemExit("moto or kube-apiserver did not start")
        yield Stack(bench, moto, kubeconfig)
