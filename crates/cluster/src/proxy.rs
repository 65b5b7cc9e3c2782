//! Which proxy a URL is reached through, by Go's rules.
//!
//! They differ from curl's, which hyper follows: `ALL_PROXY` means nothing, loopback is never proxied, and an entry of
//! `NO_PROXY` may name a port.

use std::net::IpAddr;
use std::sync::Arc;

use http::Uri;
use http::uri::InvalidUri;
use ipnet::IpNet;

use keelgate_files::variable;

use crate::error::ConnectError;
use crate::url::{Url, address};

#[derive(Clone)]
pub(crate) enum Proxies {
    None,
    /// A kubeconfig's `proxy-url`, to which `NO_PROXY` does not apply.
    Always(Arc<Url>),
    Environment(Arc<Variables>),
}

pub(crate) struct Variables {
    https: Option<Url>,
    http: Option<Url>,
    no_proxy: String,
}

impl Proxies {
    /// For a cluster with this `proxy-url`, which may be empty.
    pub(crate) fn of_cluster(proxy_url: &str) -> Result<Self, ConnectError> {
        if proxy_url.is_empty() {
            return Ok(Self::of_environment());
        }
        let url = Url::parse(proxy_url).filter(|url| ["http", "https", "socks5"].contains(&url.scheme.as_str()));
        Ok(Self::Always(Arc::new(url.ok_or(ConnectError::Proxy)?)))
    }

    pub(crate) fn of_environment() -> Self {
        Self::of_variables(variable)
    }

    fn of_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
        // The scheme may be left out, and Go ignores a value that is no URL even then.
        let url =
            |name| either_case(name).and_then(|it| Url::parse(&it).or_else(|| Url::parse(&format!("http://{it}"))));
        let no_proxy = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
        Self::Environment(Arc::new(Variables { https: url("HTTPS_PROXY"), http: url("HTTP_PROXY"), no_proxy }))
    }

    pub(crate) fn for_url(&self, url: &Uri) -> Option<&Url> {
        match self {
            Self::None => None,
            Self::Always(proxy) => Some(proxy),
            Self::Environment(variables) => {
                let proxy = if url.scheme_str() == Some("https") { &variables.https } else { &variables.http };
                proxy.as_ref().filter(|_| !bypasses_proxy(url, &variables.no_proxy))
            }
        }
    }

    /// An HTTP proxy is asked for a tunnel only to a server with TLS. Plain requests are handed to it to forward.
    pub(crate) fn forwarding(&self, url: &Uri) -> Option<&Url> {
        self.for_url(url).filter(|proxy| url.scheme_str() != Some("https") && !is_socks(proxy))
    }
}

pub(crate) fn is_socks(proxy: &Url) -> bool {
    matches!(proxy.scheme.as_str(), "socks5" | "socks5h")
}

/// The proxy's own address, as a URL that a TCP connector takes.
pub(crate) fn dialled(proxy: &Url) -> Result<Uri, InvalidUri> {
    let port = if is_socks(proxy) && proxy.authority.port().is_none() { ":1080" } else { "" };
    format!("{}{port}", proxy.origin()).parse()
}

fn bypasses_proxy(url: &Uri, no_proxy: &str) -> bool {
    let (host, port) = address(url);
    let ip = host.parse::<IpAddr>().ok().map(|ip| ip.to_canonical());
    let is_loopback = host == "localhost" || ip.is_some_and(|ip| ip.is_loopback());
    is_loopback || no_proxy.split(',').any(|entry| no_proxy_matches(entry.trim(), &host.to_lowercase(), ip, port))
}

/// Whether one entry of `NO_PROXY` covers a host, which is the address `ip` if it is an address at all.
fn no_proxy_matches(entry: &str, host: &str, ip: Option<IpAddr>, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return ip.is_some_and(|ip| network.contains(&ip));
    }
    let (name, wanted_port) = match entry.rsplit_once(':') {
        Some((name, port)) if entry.parse::<IpAddr>().is_err() => (name.trim_matches(['[', ']']), port),
        _ => (entry, ""),
    };
    if name.is_empty() || !(wanted_port.is_empty() || wanted_port == port.to_string()) {
        return false;
    }
    if let Ok(listed) = name.parse::<IpAddr>() {
        return ip == Some(listed.to_canonical());
    }
    // `example.com` covers that host and those below it. `.example.com` and `*.example.com` cover only the latter.
    let below = name.strip_prefix("*.").or_else(|| name.strip_prefix('.'));
    ip.is_none() && (host.ends_with(&format!(".{}", below.unwrap_or(name))) || (below.is_none() && host == name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(variables: &[(&str, &str)], url: &str) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        Proxies::of_variables(variable).for_url(&url.parse().unwrap()).map(|proxy| dialled(proxy).unwrap().to_string())
    }

    #[test]
    fn each_scheme_has_its_own_variable_and_capitals_come_first() {
        let all = [("https_proxy", "lower:1"), ("HTTPS_PROXY", "socks5://upper"), ("ALL_PROXY", "all:1")];
        assert_eq!(chosen(&all, "https://a.example").unwrap(), "socks5://upper:1080/");
        assert_eq!(chosen(&all[..1], "https://a.example").unwrap(), "http://lower:1/");
        assert_eq!(chosen(&all, "http://a.example"), None);
    }

    #[test]
    fn loopback_and_what_no_proxy_lists_are_reached_directly() {
        for (no_proxy, spared, proxied) in [
            ("", "localhost:6443 127.0.0.2 [::1]:6443", "localhost.example"),
            ("*", "a.example 10.0.0.1", ""),
            ("x, A.example ,", "a.example B.a.example:6443", "ba.example example"),
            (".a.example,*.b.example", "x.a.example x.b.example", "a.example b.example"),
            ("a.example:443,b.example:1", "a.example b.example:1", "a.example:1 b.example"),
            ("10.0.0.0/8,fd00::/8", "10.1.2.3 [fd00::1]", "11.0.0.1 [fe00::1] 10.example"),
            ("10.0.0.1,fd00::1,[fd00::2]:1,.3", "10.0.0.1:1 [fd00::1] [fd00::2]:1", "10.0.0.3 [fd00::2]"),
        ] {
            let variables = [("HTTPS_PROXY", "proxy:1"), ("no_proxy", no_proxy)];
            for (hosts, is_proxied) in [(spared, false), (proxied, true)] {
                for host in hosts.split_whitespace() {
                    assert_eq!(
                        chosen(&variables, &format!("https://{host}")).is_some(),
                        is_proxied,
                        "{no_proxy} {host}"
                    );
                }
            }
        }
    }
}
