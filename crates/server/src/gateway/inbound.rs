//! The one reading of a client's request.

use std::sync::Arc;

use http::header::{self, HeaderName};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Version};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use keelgate_access::{Action, Request, TargetError, parse_unambiguous_target};

use super::caller::{Caller, Credential, Impersonation, TOKEN_PROTOCOL};
use super::pool::Body;
use super::refusal::Refusal;

/// Headers about one connection, which a proxy does not pass on.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
/// Headers that the gateway writes itself, or that would say something untrue about the caller.
const REPLACED: [&str; 8] =
    ["authorization", "host", "content-length", "expect", "forwarded", "x-forwarded-for", "x-real-ip", "audit-id"];
pub(super) const AUDIT_ID: HeaderName = HeaderName::from_static("audit-id");

/// All that is kept of a request. The guards see `request`, and the cluster gets the rest.
pub(super) struct Inbound {
    pub(super) request: Arc<Request>,
    pub(super) method: Method,
    pub(super) target: PathAndQuery,
    pub(super) headers: HeaderMap,
    pub(super) body: Body,
    pub(super) impersonation: Impersonation,
    /// The client's connection, if it asks to switch to WebSocket or SPDY.
    pub(super) client_upgrade: Option<OnUpgrade>,
}

impl Inbound {
    /// The caller's credential is handed back, since a long response checks it again.
    pub(super) fn read(
        request: http::Request<Incoming>,
        Caller { credential, identity, impersonation }: Caller,
        audit_id: &HeaderValue,
    ) -> Result<(Self, Credential), Refusal> {
        let (mut head, body) = request.into_parts();
        if head.headers.keys().any(|name| name.as_str().starts_with("impersonate-")) {
            return Err(Refusal::Impersonation);
        }
        if head.method == Method::CONNECT {
            return Err(Refusal::Connect);
        }
        if head.headers.get_all(header::CONTENT_TYPE).iter().nth(1).is_some() {
            return Err(Refusal::RepeatedHeader("Content-Type"));
        }
        let target = head.uri.path_and_query().ok_or(TargetError::NotAPath)?.clone();
        let action = parse_unambiguous_target(head.method.as_str(), target.as_str())?;

        let upgrade = wanted_upgrade(&head.headers).filter(|_| head.version == Version::HTTP_11);
        let mut headers = passed_on(head.headers, |name| REPLACED.contains(&name) || name.starts_with("x-remote-"));
        remove_token_protocol(&mut headers);
        headers.insert(AUDIT_ID, audit_id.clone());
        headers.insert("x-forwarded-for", credential.peer.address.clone());
        let client_upgrade = upgrade.and_then(|protocol| {
            let client = head.extensions.remove::<OnUpgrade>()?;
            add_upgrade(&mut headers, protocol);
            Some(client)
        });
        let (request, body) = (Arc::new(Request { identity, action }), Body::Left(body));
        Ok((Self { request, method: head.method, target, headers, body, impersonation, client_upgrade }, credential))
    }

    /// Whether the response may go on for as long as the client likes.
    pub(super) fn is_long_running(&self) -> bool {
        self.headers.contains_key(header::UPGRADE)
            || match &self.request.action {
                Action::Url(action) => action.path.starts_with("/logs") || action.path.starts_with("/debug"),
                // An extension's subresource can stream anything.
                Action::Resource(action) => {
                    matches!(action.verb.as_str(), "watch" | "proxy")
                        || !matches!(action.subresource.as_str(), "" | "status" | "scale")
                }
            }
    }

    /// Asks for an answer that the gateway can read.
    pub(super) fn ask_for_json(&mut self) {
        self.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        self.headers.remove(header::ACCEPT_ENCODING);
    }

    /// Whether the cluster creates the object if it does not exist: a PUT, or a server-side apply.
    pub(super) fn may_create(&self) -> bool {
        let Action::Resource(action) = &self.request.action else { return false };
        let content_type = self
            .headers
            .get(header::CONTENT_TYPE)
            .map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase());
        let is_apply = action.verb == "patch" && content_type.is_some_and(|text| text.contains("apply-patch"));
        (action.verb == "update" || is_apply) && action.subresource.is_empty()
    }
}

/// The items of a header that is a comma-separated list.
pub(super) fn list<'h>(headers: &'h HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'h str> + use<'h> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|text| text.split(','))
        .map(str::trim)
}

/// Any other protocol, such as h2c, would carry requests past the guards.
fn wanted_upgrade(headers: &HeaderMap) -> Option<HeaderValue> {
    let is_carried = |protocol: &&HeaderValue| {
        ["websocket", "SPDY/3.1"].iter().any(|known| protocol.as_bytes().eq_ignore_ascii_case(known.as_bytes()))
    };
    let is_asked = list(headers, &header::CONNECTION).any(|option| option.eq_ignore_ascii_case("upgrade"));
    headers.get(header::UPGRADE).filter(is_carried).filter(|_| is_asked).cloned()
}

pub(super) fn add_upgrade(headers: &mut HeaderMap, protocol: HeaderValue) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, protocol);
}

/// The headers without those about the connection, and without those that `is_dropped` picks.
pub(super) fn passed_on(mut headers: HeaderMap, is_dropped: impl Fn(&str) -> bool) -> HeaderMap {
    let own = headers.keys().filter(|name| HOP_BY_HOP.contains(&name.as_str()) || is_dropped(name.as_str())).cloned();
    let dropped: Vec<HeaderName> =
        own.chain(list(&headers, &header::CONNECTION).filter_map(|name| name.parse().ok())).collect();
    for name in dropped {
        headers.remove(name);
    }
    headers
}

fn remove_token_protocol(headers: &mut HeaderMap) {
    let protocols = || list(headers, &header::SEC_WEBSOCKET_PROTOCOL);
    if protocols().any(|protocol| protocol.starts_with(TOKEN_PROTOCOL)) {
        let others =
            protocols().filter(|protocol| !protocol.starts_with(TOKEN_PROTOCOL)).collect::<Vec<_>>().join(", ");
        headers.remove(header::SEC_WEBSOCKET_PROTOCOL);
        headers.extend(
            HeaderValue::try_from(others)
                .ok()
                .filter(|value| !value.is_empty())
                .map(|value| (header::SEC_WEBSOCKET_PROTOCOL, value)),
        );
    }
}
