"""How a `reach` query grows with the bindings and the IAM roles."""

import json
import random
from typing import Any

from benchmarks.harness import Bench, Cost, Row

SEED = 1
ISSUER = "oidc.eks.eu-west-1.amazonaws.com/id/BENCH"
IAM = "arn:aws:iam::111122223333"

Json = dict[str, Any]


def role(number: int, count: int, accounts: list[Json], chance: random.Random) -> Json:
    """Each role trusts an account or a whole namespace, and one other role. So the roles form cycles."""
    account = chance.choice(accounts)
    subject = f"system:serviceaccount:{account['namespace']}:{'*' if number % 10 == 0 else account['name']}"
    trust = [
        {
            "Effect": "Allow",
            "Principal": {"Federated": f"{IAM}:oidc-provider/{ISSUER}"},
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": {"StringLike": {f"{ISSUER}:sub": subject}},
        },
        {"Effect": "Allow", "Principal": {"AWS": f"{IAM}:root"}, "Action": "sts:AssumeRole"},
    ]
    own = [
        {"Effect": "Allow", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::logs/{number % 50}/*"},
        {"Effect": "Allow", "Action": "sts:AssumeRole", "Resource": f"{IAM}:role/r{chance.randrange(count)}"},
    ]
    return {
        "Arn": f"{IAM}:role/r{number}",
        "AssumeRolePolicyDocument": {"Statement": trust},
        "RolePolicyList": [{"PolicyName": "own", "PolicyDocument": {"Statement": own}}],
    }


def query(bench: Bench, bindings: int) -> Cost:
    bench.run(bench.lab, "make-cluster", ".", str(bindings), "0", str(SEED))
    objects = json.loads((bench.folder / "rbac.json").read_text())["items"]
    subjects = [subject for item in objects for subject in item.get("subjects") or []]
    accounts = [subject for subject in subjects if subject["kind"] == "ServiceAccount" and "namespace" in subject]
    groups = [subject["name"] for subject in subjects if subject["kind"] == "Group"]
    count, chance = bindings // 20, random.Random(SEED)
    roles = [role(number, count, accounts, chance) for number in range(count)]
    mapped = [{"rolearn": it["Arn"], "username": it["Arn"], "groups": [chance.choice(groups)]} for it in roles[::5]]
    metadata = {"name": "aws-auth", "namespace": "kube-system"}
    aws_auth = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mapRoles": json.dumps(mapped)}}
    (bench.folder / "aws.json").write_text(json.dumps({"RoleDetailList": roles}) + json.dumps(aws_auth))

    command = (bench.keelgate, "reach", "--to=s3://logs/0/", "-f", "rbac.json", "-f", "aws.json", "-o", "json")
    costs = [bench.measure(*command) for _ in range(bench.rounds)]
    if (found := len(json.loads((bench.folder / "output.txt").read_text())["sources"])) < bindings // 20:
        raise SystemExit(f"expected many sources among {bindings} bindings: got {found}")
    return Cost(min(cost.cpu_seconds for cost in costs), max(cost.peak_mebibytes for cost in costs))


def run(bench: Bench) -> list[Row]:
    bindings = 10_000 if bench.quick else 100_000
    small, large = query(bench, bindings // 10), query(bench, bindings)
    name, tenth = f"reach over {bindings:,} bindings, {bindings // 20:,} roles", "a tenth"
    return [
        Row(f"{name}: CPU", large.cpu_seconds * 1000, "ms", (tenth, small.cpu_seconds * 1000), "ratio at most 12"),
        Row(f"{name}: peak RSS", large.peak_mebibytes, "MiB", (tenth, small.peak_mebibytes), "under 1,024 MiB"),
    ]
