"""Have OpenTofu apply an export to moto, and compare the outcome with that of `irsa apply`. Run by check-export."""

import json
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit
from xml.etree import ElementTree

from benchmarks.harness import Bench
from benchmarks.stack import Command, Stack, stack

SET = Path(__file__).parents[1] / "tests/tenants/awkward.yaml"
MEMBERS = 6
FORM = "application/x-www-form-urlencoded"
MANAGED_BY = "keelgate:managed-by"


def expect(holds: bool, claim: str, details: object = "") -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}\n{details}")
    print(f"ok: {claim}")


def iam(servers: Stack, action: str, **parameters: str) -> ElementTree.Element:
    """moto checks no signature, but tells the service by its scope."""
    signature = (
        "AWS4-HMAC-SHA256 Credential=testing/20260101/us-east-1/iam/aws4_request, SignedHeaders=host, Signature=0"
    )
    connection = HTTPConnection(urlsplit(servers.moto).netloc)
    query = urlencode({"Action": action, "Version": "2010-05-08", **parameters})
    connection.request("POST", "/", query, {"Authorization": signature, "Content-Type": FORM})
    reply = connection.getresponse()
    if reply.status != 200:
        sys.exit(f"moto refused {action}: {reply.read().decode()}")
    return ElementTree.fromstring(reply.read())


def texts(reply: ElementTree.Element, name: str) -> list[str]:
    return [element.text or "" for element in reply.iterfind(f".//{{*}}{name}")]


def meaning(text: str) -> set[str]:
    """One clause for each action and resource, whatever the order and grouping."""

    def listed(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value]

    policy, clauses = json.loads(text if text.lstrip().startswith("{") else unquote(text)), set()
    for statement in listed(policy["Statement"]):
        tests = statement.get("Condition", {}).items()
        conditions = sorted((name, key, sorted(listed(values))) for name, keys in tests for key, values in keys.items())
        shared = (policy["Version"], statement["Effect"], statement.get("Principal"), conditions)
        pairs = product(listed(statement["Action"]), listed(statement.get("Resource")))
        clauses |= {json.dumps((shared, pair)) for pair in pairs}
    return clauses


def kubectl(servers: Stack, *words: str) -> str:
    servers.bench.run(*servers.command(servers.bench.tools.parent / "lab/bin/kubectl", *words))
    return (servers.bench.folder / "output.txt").read_text()


def annotations(servers: Stack) -> dict[str, dict[str, str]]:
    accounts = json.loads(kubectl(servers, "get", "serviceaccounts", "--output=json"))["items"]
    return {account["metadata"]["name"]: account["metadata"].get("annotations", {}) for account in accounts}


def outcome(servers: Stack, manager: str) -> dict[str, object]:
    """Each role by its ARN, with the accounts that name it."""
    roles: dict[str, object] = {}
    named = {account: own.get("eks.amazonaws.com/role-arn") for account, own in annotations(servers).items()}
    managers = set()
    for name in texts(iam(servers, "ListRoles"), "RoleName"):
        role = iam(servers, "GetRole", RoleName=name)
        arn, tags = texts(role, "Arn")[0], dict(zip(texts(role, "Key"), texts(role, "Value"), strict=True))
        managers.add(tags.pop(MANAGED_BY))
        inline = {
            policy: meaning(texts(iam(servers, "GetRolePolicy", RoleName=name, PolicyName=policy), "PolicyDocument")[0])
            for policy in texts(iam(servers, "ListRolePolicies", RoleName=name), "member")
        }
        roles[arn] = {
            "trust": meaning(texts(role, "AssumeRolePolicyDocument")[0]),
            "inline": inline,
            "attached": sorted(texts(iam(servers, "ListAttachedRolePolicies", RoleName=name), "PolicyArn")),
            "boundary": texts(role, "PermissionsBoundaryArn"),
            "tags": tags,
            "accounts": [account for account, own in named.items() if own == arn],
        }
    expect((len(roles), managers) == (MEMBERS, {manager}), f"{manager} has made {MEMBERS} roles", (roles, managers))
    return roles


def attempt(bench: Bench, command: Command) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=bench.folder, env=bench.environment, capture_output=True, text=True, check=False)


def check(servers: Stack) -> None:
    bench = servers.bench
    anything = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]}
    for name in ("boundary", "one", "two"):
        iam(servers, "CreatePolicy", PolicyName=name, PolicyDocument=json.dumps(anything))
    kubectl(servers, "create", "serviceaccount", "existing")
    kubectl(servers, "annotate", "serviceaccount", "existing", "owner=another")

    servers.export(SET)
    bench.run(*servers.tofu("apply", "-auto-approve"))
    theirs = outcome(servers, "terraform")
    for verb in ("apply", "destroy"):
        refused = attempt(bench, servers.irsa(verb, "-f", SET, "--yes"))
        if verb == "apply":
            expect(refused.returncode == 2 and "terraform" in refused.stderr.lower(), "apply refuses them", refused)
        plan = attempt(bench, servers.tofu("plan", "-detailed-exitcode"))
        expect(plan.returncode == 0, f"OpenTofu finds no change after irsa {verb}", plan)
    bench.run(*servers.tofu("destroy", "-auto-approve"))
    left = annotations(servers)
    expect(left == {"existing": {"owner": "another"}}, "tofu destroy leaves the existing account as it was", left)

    bench.run(*servers.irsa("apply", "-f", SET, "--yes"))
    ours = outcome(servers, "keelgate")
    expect(ours == theirs, "both made the same roles, policies, tags and annotations", f"{ours}\n{theirs}")

    bench.run(*servers.irsa("destroy", "-f", SET, "--yes"))
    servers.export(SET, "--oidc-provider=existing")
    bench.run(*servers.tofu("apply", "-auto-approve"))
    expect(outcome(servers, "terraform") == ours, "so does an export that looks the provider up")


def main(tools: str, binaries: str) -> None:
    with tempfile.TemporaryDirectory(prefix="keelgate-export-") as folder:
        built = Path(binaries).resolve()
        with stack(Bench(built / "keelgate", built / "lab", Path(tools) / "bench", Path(folder), True)) as servers:
            check(servers)


if __name__ == "__main__":
    main(*sys.argv[1:])
