"""A plan with nothing to change, beside OpenTofu's plan of the same tenants."""

import json
from statistics import median

from benchmarks.harness import Bench, Cost, Row
from benchmarks.stack import Command, stack

FEW, MANY = 50, 500


def write_set(bench: Bench, name: str, tenants: int) -> str:
    tenant_set = {
        "apiVersion": "keelgate/v1",
        "kind": "TenantSet",
        "metadata": {"name": name},
        "cluster": {"issuer": f"https://oidc.example.test/id/{name}", "accountId": "123456789012"},
        "template": {
            "serviceAccount": {"namespace": "default", "name": f"{name}-{{tenant}}"},
            "s3": [
                {"bucket": "logs", "prefix": "audit/tenant={tenant}/", "access": "ReadWrite"},
                {"bucket": "lake", "access": "Read"},
            ],
        },
        "tenants": [{"name": f"t{number}"} for number in range(tenants)],
    }
    (bench.folder / f"{name}.json").write_text(json.dumps(tenant_set))
    return f"{name}.json"


def cost(bench: Bench, plan: Command) -> Cost:
    """Either plan fails if it finds a change. OpenTofu waits for its providers, so their time counts as its own."""
    costs = [bench.measure(*plan) for _ in range(bench.rounds)]
    return Cost(median(each.cpu_seconds for each in costs), max(each.peak_mebibytes for each in costs))


def run(bench: Bench) -> list[Row]:
    with stack(bench) as servers:

        def our_cost(name: str, tenants: int) -> Cost:
            file = write_set(bench, name, tenants)
            bench.run(*servers.irsa("apply", "-f", file, "--yes"))
            return cost(bench, servers.irsa("plan", "-f", file))

        servers.export(write_set(bench, "tofu", FEW))
        bench.run(*servers.tofu("apply", "-auto-approve"))
        tofu = cost(bench, servers.tofu("plan", "-detailed-exitcode")).cpu_seconds * 1000
        few, many = our_cost("few", FEW).cpu_seconds * 1000, our_cost("many", MANY)
    plan = "irsa: no-change plan"
    return [
        Row(f"{plan}, {FEW} tenants, CPU", few, "ms", ("OpenTofu", tofu), "ratio at most 0.05"),
        Row(f"{plan}, {MANY} tenants, CPU", many.cpu_seconds * 1000, "ms", (f"{FEW} tenants", few), "ratio at most 12"),
        Row(f"{plan}, {MANY} tenants, peak RSS", many.peak_mebibytes, "MiB", aim="under 100 MiB"),
    ]
