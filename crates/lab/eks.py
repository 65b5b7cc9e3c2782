"""A loopback EKS with Pod Identity associations, which moto lacks.

botocore's model of EKS finds each request's operation and checks its parameters. A request that the model does not
allow is refused and kept under `flaws`. Roles are looked up in the IAM whose URL is the first argument. A test reads
and changes the state at /state.
"""

import json
import re
import sys
import threading
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import botocore.session
from botocore.exceptions import ClientError
from botocore.validate import ParamValidator
from loopback import serve

Json = dict[str, Any]

PAGE = 2
SUMMARY = ["clusterName", "namespace", "serviceAccount", "associationArn", "associationId", "ownerArn"]

SESSION = botocore.session.get_session()
MODEL = SESSION.get_service_model("eks")
# botocore makes a client's methods at run time, so it has no type that lists them.
IAM: Any = SESSION.create_client(
    "iam", "us-east-1", endpoint_url=sys.argv[1], aws_access_key_id="testing", aws_secret_access_key="testing"
)
STATE: Json = {"clusters": {}, "associations": [], "hasAgent": True, "calls": [], "flaws": []}
LOCK = threading.Lock()


class RefusalError(Exception):
    """Its arguments are a status, a code and a message."""


def cluster_of(name: str) -> Json:
    if name not in STATE["clusters"]:
        raise RefusalError(404, "ResourceNotFoundException", f"No cluster found for name: {name}.")
    cluster: Json = STATE["clusters"][name]
    return cluster


def association_of(given: Json) -> Json:
    associations: list[Json] = STATE["associations"]
    for found in associations:
        if found["associationArn"] == given.get("resourceArn") or all(
            found[key] == given.get(key) for key in ["clusterName", "associationId"]
        ):
            return found
    code = "NotFoundException" if "resourceArn" in given else "ResourceNotFoundException"
    raise RefusalError(404, code, "No such association.")


def check_role(arn: str) -> None:
    try:
        role = IAM.get_role(RoleName=arn.rsplit("/", 1)[-1])["Role"]
    except ClientError:
        role = {}
    if role.get("Arn") != arn:
        raise RefusalError(400, "InvalidParameterException", "Role provided in the request does not exist.")
    if "pods.eks.amazonaws.com" not in json.dumps(role["AssumeRolePolicyDocument"]):
        raise RefusalError(400, "InvalidParameterException", "Trust policy of the role provided is invalid.")


def matching(given: Json) -> list[Json]:
    cluster_of(given["clusterName"])
    keys = [key for key in ["clusterName", "namespace", "serviceAccount"] if key in given]
    return [found for found in STATE["associations"] if all(found[key] == given[key] for key in keys)]


def create(given: Json) -> Json:
    if matching(given):
        raise RefusalError(409, "ResourceInUseException", "Association already exists.")
    check_role(given["roleArn"])
    given.pop("clientRequestToken", None)
    identifier = f"a-{uuid.uuid4().hex[:17]}"
    arn = cluster_of(given["clusterName"])["arn"].replace(":cluster/", ":podidentityassociation/")
    STATE["associations"].append(
        {"tags": {}, **given, "associationId": identifier, "associationArn": f"{arn}/{identifier}"}
    )
    return {"association": STATE["associations"][-1]}


def update(given: Json) -> Json:
    found = association_of(given)
    check_role((found | given)["roleArn"])
    given.pop("clientRequestToken", None)
    found.update(given)
    return {"association": found}


def delete(given: Json) -> Json:
    found = association_of(given)
    STATE["associations"].remove(found)
    return {"association": found}


def listing(given: Json) -> Json:
    start, found = int(given.get("nextToken", 0)), matching(given)
    page = [{key: one[key] for key in SUMMARY if key in one} for one in found[start : start + PAGE]]
    return {"associations": page} | ({"nextToken": str(start + PAGE)} if start + PAGE < len(found) else {})


def tag(given: Json) -> Json:
    found = association_of(given)
    tags = found["tags"] | given.get("tags", {})
    found["tags"] = {key: value for key, value in tags.items() if key not in given.get("tagKeys", [])}
    return {}


def addon(given: Json) -> Json:
    cluster_of(given["clusterName"])
    if not STATE["hasAgent"] or given["addonName"] != "eks-pod-identity-agent":
        raise RefusalError(404, "ResourceNotFoundException", "No such add-on.")
    return {"addon": {"addonName": given["addonName"], "status": "ACTIVE"}}


READERS: dict[str, Callable[[list[str]], object]] = {"list": list, "integer": lambda it: int(it[0])}
OPERATIONS: dict[str, Callable[[Json], Json]] = {
    "DescribeCluster": lambda given: {"cluster": cluster_of(given["name"])},
    "DescribeAddon": addon,
    "ListPodIdentityAssociations": listing,
    "DescribePodIdentityAssociation": lambda given: {"association": association_of(given)},
    "CreatePodIdentityAssociation": create,
    "UpdatePodIdentityAssociation": update,
    "DeletePodIdentityAssociation": delete,
    "TagResource": tag,
    "UntagResource": tag,
}


def parameters(method: str, target: str, body: bytes) -> tuple[str, Json]:
    """The operation that the model has for a request, and its parameters by their names in the model."""
    url = urlsplit(target)
    for name in OPERATIONS:
        operation = MODEL.operation_model(name)
        path = re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", operation.http["requestUri"]), url.path)
        if not path or operation.http["method"] != method:
            continue
        if (parameter_shape := operation.input_shape) is None:
            raise ValueError(f"{name} takes no parameters")
        given, query = json.loads(body or "{}"), parse_qs(url.query, keep_blank_values=True)
        for member, shape in parameter_shape.members.items():
            place, key = shape.serialization.get("location"), shape.serialization.get("name", member)
            if place == "uri":
                given[member] = unquote(path[key])
            elif place == "querystring" and key in query:
                values = query.pop(key)
                given[member] = READERS.get(shape.type_name, "".join)(values)
        report = ParamValidator().validate(given | query, parameter_shape)
        if report.has_errors():
            raise ValueError(f"{name}: {report.generate_report()}")
        return name, given
    raise ValueError(f"no operation for {method} {target}")


def answer(method: str, target: str, body: bytes) -> tuple[int, Json]:
    if target == "/state":
        STATE.update(json.loads(body or "{}"))
        return 200, STATE
    try:
        name, given = parameters(method, target, body)
        STATE["calls"].append(name)
        return 200, OPERATIONS[name](given)
    except RefusalError as refusal:
        status, code, message = refusal.args
        return status, {"__type": code, "message": message}
    except ValueError as flaw:
        STATE["flaws"].append(str(flaw))
        return 400, {"__type": "BadRequestException", "message": str(flaw)}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with LOCK:
            status, reply = answer(self.command, self.path, body)
            payload = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(payload)

    def do_POST(self) -> None:
        self.do_GET()

    def do_DELETE(self) -> None:
        self.do_GET()


if __name__ == "__main__":
    serve(Handler)
