//! How bytes travel, seen from an upstream that the test plays by hand.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use keelgate_lab::{Kubeconfig, MockWebhook, Reply, Wire, wait_for};
use serde_json::json;

use super::rig::{Gateway, WEBSOCKET, recording_upstream, unguarded};

const END_OF_HEAD: &str = "\r\n\r\n";
const EXEC: &str = "GET /api/v1/namespaces/shop/pods/web/exec";

pub(super) fn start() -> (Gateway, TcpListener) {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    upstream.set_nonblocking(true).unwrap();
    (Gateway::start(&Kubeconfig::new(&format!("http://{}", upstream.local_addr().unwrap())), unguarded()), upstream)
}

/// The next connection, with the head of its request read.
pub(super) fn accept(upstream: &TcpListener) -> (Wire, TcpStream) {
    let (tcp, _) = wait_for("the gateway to connect", || upstream.accept().ok());
    tcp.set_nonblocking(false).unwrap();
    let mut wire = Wire::plain(tcp.try_clone().unwrap());
    wire.read_until(END_OF_HEAD);
    (wire, tcp)
}

#[test]
fn large_bodies_stream_both_ways() {
    const PIECES: usize = 512;
    let (gateway, upstream) = start();
    let piece = format!("{}\n", "x".repeat((32 << 10) - 1));
    let length = format!("Content-Length: {}\r\n", PIECES * piece.len());
    // A piece is sent only once the one before has arrived, so holding a body back would stop the test.
    let relay = |from: &mut Wire, to: &mut Wire| {
        for _ in 0..PIECES {
            from.send(&piece);
            assert!(to.read_until("\n") == piece);
        }
    };
    let mut client = gateway.open("POST /api/v1/namespaces/shop/configmaps", &gateway.token(), &length);
    let (mut server, _) = accept(&upstream);
    relay(&mut client, &mut server);
    server.send(format!("HTTP/1.1 200 OK\r\n{length}\r\n"));
    client.read_until(END_OF_HEAD);
    relay(&mut server, &mut client);
}

#[test]
fn a_stalled_client_holds_up_its_own_response_and_no_other() {
    let (gateway, upstream) = start();
    let _silent = TcpStream::connect(gateway.origin.trim_start_matches("https://")).unwrap();
    let _stalled = gateway.open("GET /api/v1/pods?watch=1", &gateway.token(), "");
    let (mut server, mut tcp) = accept(&upstream);
    server.send("HTTP/1.1 200 OK\r\n\r\n");
    tcp.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let mebibyte = vec![b'x'; 1 << 20];
    assert!((0..256).any(|_| tcp.write_all(&mebibyte).is_err()), "the gateway took in all that nobody reads");

    let mut other = gateway.open("GET /version", &gateway.token(), "");
    accept(&upstream).0.send("HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nserved");
    other.read_until("served");
}

#[test]
fn a_tunnel_opens_only_after_the_upstreams_101() {
    let (gateway, upstream) = start();
    let mut client = gateway.open(EXEC, &gateway.token(), WEBSOCKET);
    let (mut server, _) = accept(&upstream);
    client.send("GET /api/v1/secrets HTTP/1.1\r\nHost: gateway\r\n\r\n");
    server.send("HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n");
    let answer = client.read_to_end();
    assert!(answer.starts_with("HTTP/1.1 400") && answer.matches("HTTP/1.1").count() == 1, "{answer}");
    assert_eq!(server.read_to_end(), "");

    let mut client = gateway.open(EXEC, &gateway.token(), WEBSOCKET);
    let (mut server, _) = accept(&upstream);
    server.send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello");
    assert!(client.read_until("hello").starts_with("HTTP/1.1 101"));
    client.send("bye");
    drop(client);
    assert_eq!(server.read_to_end(), "bye");
}

#[test]
fn no_other_protocol_is_tunnelled() {
    let (gateway, upstream) = start();
    let mut client = gateway.open(EXEC, &gateway.token(), "Connection: Upgrade\r\nUpgrade: h2c\r\n");
    let (mut server, _) = accept(&upstream);
    server.send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n");
    assert!(client.read_until("unasked").starts_with("HTTP/1.1 502"));
    assert!(gateway.open("CONNECT 127.0.0.1:1", &gateway.token(), "").read_until("\r\n").contains("405"));
}

#[test]
fn a_redirect_is_passed_on_and_never_followed() {
    let elsewhere = recording_upstream();
    let location = elsewhere.url().to_owned();
    let upstream = MockWebhook::builder().start(move |_| Reply::header(307, "location", &location));
    let gateway = Gateway::start(&upstream.kubeconfig().token("the-gateways"), unguarded());
    assert_eq!(gateway.client().get("/apis/metrics.k8s.io/v1beta1/pods").status, 307);
    assert_eq!((upstream.call_count(), elsewhere.call_count()), (1, 0));
}

#[test]
fn two_hundred_groups_take_one_round_trip() {
    let (gateway, upstream) = start();
    let groups: Vec<_> = (0..200).map(|number| format!("team-{number}")).collect();
    let mut client = gateway.open("GET /api/v1/pods", &gateway.issuer.token(&json!({"groups": groups})), "");
    accept(&upstream).0.send("HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nserved");
    client.read_until("served");
    assert!(upstream.accept().is_err(), "the gateway asked again");
}

#[test]
fn a_get_is_sent_again_if_its_idle_connection_was_dropped_and_a_write_is_not() {
    let (gateway, upstream) = start();
    let answer = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nserved";
    let mut first = gateway.open("GET /version", &gateway.token(), "");
    let mut server = accept(&upstream);
    server.0.send(answer);
    first.read_until("served");
    for (request, is_repeated) in [("GET /version", true), ("DELETE /api/v1/namespaces/shop/pods/web", false)] {
        std::thread::sleep(Duration::from_millis(600));
        let mut client = gateway.open(request, &gateway.token(), "");
        server.0.read_until(END_OF_HEAD);
        server.1.shutdown(std::net::Shutdown::Both).unwrap();
        if is_repeated {
            server = accept(&upstream);
            server.0.send(answer);
        }
        assert!(client.read_until(END_OF_HEAD).starts_with(if is_repeated { "HTTP/1.1 200" } else { "HTTP/1.1 502" }));
    }
}

#[test]
fn a_write_gets_a_new_connection_if_the_server_has_closed_the_idle_one() {
    let (gateway, upstream) = start();
    for _ in 0..3 {
        let mut client = gateway.open("DELETE /api/v1/namespaces/shop/pods/web", &gateway.token(), "");
        let mut server = accept(&upstream);
        server.0.send("HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nserved");
        client.read_until("served");
        server.1.shutdown(std::net::Shutdown::Both).unwrap();
    }
}

#[test]
fn a_refusal_that_leaves_a_body_unread_says_that_the_connection_ends() {
    let (gateway, _upstream) = start();
    for (length, ends) in [(0, false), (99, true)] {
        let mut client = gateway.open("PUT /api/v1/nodes/a", "not-a-token", &format!("Content-Length: {length}\r\n"));
        let head = client.read_until(END_OF_HEAD);
        assert!(head.starts_with("HTTP/1.1 401") && head.contains("connection: close") == ends, "{head}");
    }
}
