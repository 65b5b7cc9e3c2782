"""A loopback STS whose signature checks are botocore's, and so independent of Keelgate's signer.

src/sts.rs drives it through a folder: it reads state.json for each request, and appends to calls.jsonl.
"""

import json
import re
import secrets
import sys
import threading
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from xml.sax.saxutils import escape

from botocore.auth import SigV4Auth, SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from loopback import serve

Tree = dict[str, Any]

FOLDER = Path(sys.argv[1])
NAMESPACE = "https://sts.amazonaws.com/doc/2011-06-15/"
WINDOW = timedelta(minutes=15)
LOG_LOCK = threading.Lock()
ISSUED: dict[str, Tree] = {}


@dataclass
class RefusalError(Exception):
    status: int
    code: str
    message: str


@dataclass
class Call:
    path: str
    host: str
    headers: dict[str, str]
    parameters: dict[str, str]
    key: str | None = None
    status: int = 0


@dataclass
class Reply:
    status: int
    body: str
    headers: dict[str, str] = field(default_factory=dict)


def xml(tree: Tree) -> str:
    return "".join(f"<{k}>{xml(v) if isinstance(v, dict) else escape(v)}</{k}>" for k, v in tree.items())


def render(call: Call, status: int, root: str, tree: Tree) -> Reply:
    if "application/json" in call.headers.get("accept", ""):
        return Reply(status, json.dumps({root: tree} if status == 200 else tree), {"Content-Type": "application/json"})
    return Reply(status, f'<{root} xmlns="{NAMESPACE}">{xml(tree)}</{root}>', {"Content-Type": "text/xml"})


def authenticate(call: Call, method: str, body: bytes, state: Tree) -> Tree:
    """The key that signed the request."""
    query = parse_qsl(urlsplit(call.path).query, keep_blank_values=True)
    presigned = "X-Amz-Signature" in dict(query)
    if presigned:
        claims = {name.removeprefix("X-Amz-"): value for name, value in query}
    else:
        claims = dict(re.findall(r"(\w+)=([^, ]+)", call.headers.get("authorization", "")))
        claims["Date"] = call.headers.get("x-amz-date", "")
        claims["Security-Token"] = call.headers.get("x-amz-security-token", "")
    try:
        call.key, day, region, service, _ = claims["Credential"].split("/")
        signed_at = datetime.strptime(claims["Date"], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)
        headers = {name: call.headers.get(name, "") for name in claims["SignedHeaders"].split(";")}
    except (KeyError, ValueError) as error:
        raise RefusalError(403, "MissingAuthenticationToken", "The request is not signed.") from error

    key: Tree | None = state["keys"].get(call.key) or ISSUED.get(call.key)
    if key is None or (key.get("token") or "") != claims.get("Security-Token", ""):
        raise RefusalError(403, "InvalidClientTokenId", "The security token included in the request is invalid.")
    if abs(datetime.now(UTC) - signed_at) > WINDOW:
        raise RefusalError(403, "SignatureDoesNotMatch", "Signature expired.")
    if call.host.startswith("sts"):
        served = "us-east-1" if call.host == "sts.amazonaws.com" else call.host.split(".")[1]
        if (region, service) != (served, "sts"):
            raise RefusalError(403, "SignatureDoesNotMatch", "Credential should be scoped to a valid region.")

    signer = (SigV4QueryAuth if presigned else SigV4Auth)(Credentials(call.key, key["secret"]), service, region)
    signed_query = {name: value for name, value in query if name != "X-Amz-Signature"}
    request = AWSRequest(method, f"https://{call.host}{urlsplit(call.path).path}", headers, body, signed_query)
    request.context["timestamp"] = claims["Date"]
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    if expected != claims.get("Signature") or "host" not in headers or not claims["Date"].startswith(day):
        raise RefusalError(403, "SignatureDoesNotMatch", "The request signature we calculated does not match.")
    return key


def assume(parameters: dict[str, str], state: Tree) -> Tree:
    arn, session = parameters.get("RoleArn", ""), parameters.get("RoleSessionName", "")
    if not re.fullmatch(r"[\w+=,.@-]{2,64}", session):
        raise RefusalError(400, "ValidationError", "The value at 'roleSessionName' is not valid.")
    demands: dict[str, str] | None = state["roles"].get(arn)
    if demands is None or any(parameters.get(name) != value for name, value in demands.items()):
        raise RefusalError(403, "AccessDenied", f"Not authorized to perform sts:AssumeRole on resource: {arn}")
    _, partition, _, _, account, resource = arn.split(":")
    identifier = "ASIA" + secrets.token_hex(8).upper()
    key = ISSUED[identifier] = {
        "secret": secrets.token_urlsafe(30),
        "token": secrets.token_urlsafe(60) + "+/=",
        "arn": f"arn:{partition}:sts::{account}:assumed-role/{resource.rpartition('/')[2]}/{session}",
        "userId": f"AROALABROLE0000000000:{session}",
    }
    end = datetime.now(UTC) + timedelta(seconds=state["lifetime"] or int(parameters.get("DurationSeconds", "3600")))
    return {
        "Credentials": {
            "AccessKeyId": identifier,
            "SecretAccessKey": key["secret"],
            "SessionToken": key["token"],
            "Expiration": end.strftime("%Y-%m-%dT%H:%M:%SZ"),
        },
        "AssumedRoleUser": {"Arn": key["arn"], "AssumedRoleId": key["userId"]},
    }


def answer(call: Call, method: str, body: bytes, state: Tree) -> Reply:
    match state["fault"]:
        case {"kind": "throttle"}:
            raise RefusalError(400, "Throttling", "Rate exceeded")
        case {"kind": "unavailable"}:
            raise RefusalError(503, "ServiceUnavailable", "Service unavailable")
        case {"kind": "redirect", "to": location}:
            return Reply(307, "", {"Location": location})
        case {"kind": "reply", "status": status, "body": text}:
            return Reply(status, text)

    action = call.parameters.get("Action", "")
    if (page := state["pages"].get(action or urlsplit(call.path).path)) is not None:
        if page["signed"]:
            authenticate(call, method, body, state)
        # The instance metadata service must say how long its session tokens last.
        return Reply(200, page["body"], {"x-aws-ec2-metadata-token-ttl-seconds": "21600"})
    match action:
        case "GetCallerIdentity":
            key = authenticate(call, method, body, state)
            result = {"Account": key["arn"].split(":")[4], "Arn": key["arn"], "UserId": key["userId"]}
        case "AssumeRole":
            authenticate(call, method, body, state)
            result = assume(call.parameters, state)
        case "AssumeRoleWithWebIdentity":
            result = assume(call.parameters, state)
        case _:
            raise RefusalError(400 if action else 404, "InvalidAction", "Could not find the operation.")
    tree = {f"{action}Result": result, "ResponseMetadata": {"RequestId": "lab"}}
    return render(call, 200, f"{action}Response", tree)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", "0")))
        headers = {name.lower(): value for name, value in self.headers.items()}
        parameters = dict(parse_qsl(urlsplit(self.path).query) + parse_qsl(body.decode()))
        call = Call(self.path, headers.get("host", ""), headers, parameters)
        try:
            reply = answer(call, self.command, body, json.loads((FOLDER / "state.json").read_text()))
        except RefusalError as refusal:
            blame = "Receiver" if refusal.status >= 500 else "Sender"
            error = {"Code": refusal.code, "Message": refusal.message, "Type": blame}
            reply = render(call, refusal.status, "ErrorResponse", {"Error": error, "RequestId": "lab"})
        # Recorded first, so that whoever has the reply can count the call.
        call.status = reply.status
        with LOG_LOCK, (FOLDER / "calls.jsonl").open("a") as log:
            log.write(json.dumps(asdict(call)) + "\n")
        payload = reply.body.encode()
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Content-Length": str(len(payload))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def do_POST(self) -> None:
        self.do_GET()

    def do_PUT(self) -> None:
        self.do_GET()


if __name__ == "__main__":
    serve(Handler)
