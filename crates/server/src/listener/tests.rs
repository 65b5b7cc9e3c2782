use http::StatusCode;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::response::{self, WholeResponse};
use super::*;

/// Only a test that is about to fail spends it.
const PATIENCE: Duration = Duration::from_secs(60);
const IMPATIENT: Limits = Limits { first_request: Duration::ZERO, idle: Duration::from_millis(1), ..LIMITS };

/// Tells of each request's path, and answers once it is let.
struct Gate {
    paths: mpsc::UnboundedSender<String>,
    open: Semaphore,
}

impl Handler for Gate {
    type Body = http_body_util::Full<Bytes>;

    async fn handle(&self, request: Request<Incoming>) -> WholeResponse {
        self.paths.send(request.uri().path().to_owned()).unwrap();
        drop(self.open.acquire().await);
        response::text(StatusCode::OK, "served")
    }
}

fn gate(limits: Limits, draining: &watch::Sender<bool>) -> (Listener<Gate>, mpsc::UnboundedReceiver<String>) {
    let (paths, seen) = mpsc::unbounded_channel();
    let handler = Gate { paths, open: Semaphore::new(0) };
    (Listener { limits, ..Listener::new(handler, None, draining.subscribe()) }, seen)
}

/// The request is there before the connection is served, and so is in time under any limit.
async fn connect(listener: &Arc<Listener<Gate>>, request: &[u8], is_http2: bool) -> DuplexStream {
    let (mut client, server) = tokio::io::duplex(4096);
    client.write_all(request).await.unwrap();
    serve(listener, server, is_http2);
    client
}

fn serve(listener: &Arc<Listener<Gate>>, server: DuplexStream, is_http2: bool) {
    let listener = Arc::clone(listener);
    let slot = Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap();
    let peer = Peer::new(SocketAddr::from(([127, 0, 0, 1], 1)), Vec::new(), ConnectionUsage::new(&BUDGET, 0, slot));
    tokio::spawn(async move { listener.serve(server, peer, is_http2).await });
}

async fn read_until(stream: &mut (impl AsyncRead + Unpin), end: &[u8]) {
    let mut read = Vec::new();
    while !read.ends_with(end) {
        read.push(timeout(PATIENCE, stream.read_u8()).await.unwrap().unwrap());
    }
}

#[tokio::test]
async fn an_idle_http1_connection_is_closed() {
    let draining = watch::Sender::new(false);
    let (listener, _seen) = gate(IMPATIENT, &draining);
    listener.handler.open.add_permits(1);
    let (mut client, mut text) = (connect(&listener.into(), b"GET / HTTP/1.1\r\n\r\n", false).await, String::new());
    timeout(PATIENCE, client.read_to_string(&mut text)).await.unwrap().unwrap();
    assert!(text.ends_with("served"), "{text}");
}

#[tokio::test]
async fn an_idle_http2_connection_is_told_to_go_and_still_gets_its_open_request_answered() {
    let draining = watch::Sender::new(false);
    let (listener, _seen) = gate(IMPATIENT, &draining);
    let listener = Arc::new(listener);
    let (settings, get_root) = ([0, 0, 0, 4, 0, 0, 0, 0, 0], [0, 0, 3, 1, 5, 0, 0, 0, 1, 0x82, 0x86, 0x84]);
    let request = [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &settings, &get_root].concat();
    let (mut client, go_away) = (connect(&listener, &request, true).await, [0, 0, 8, 7, 0, 0, 0, 0, 0]);
    read_until(&mut client, &go_away).await;
    listener.handler.open.add_permits(1);
    read_until(&mut client, b"served").await;
}

#[tokio::test]
async fn a_connection_past_the_limit_waits_until_another_ends() {
    let draining = watch::Sender::new(false);
    let (listener, mut seen) = gate(Limits { connections: 1, first_request: PATIENCE, ..LIMITS }, &draining);
    listener.handler.open.add_permits(1);
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    let (mut first, mut second) =
        (TcpStream::connect(address).await.unwrap(), TcpStream::connect(address).await.unwrap());
    second.write_all(b"GET /second HTTP/1.1\r\n\r\n").await.unwrap();
    tokio::spawn(listener.run(socket));
    for _ in 0..10 {
        first.write_all(b"GET /first HTTP/1.1\r\n\r\n").await.unwrap();
        read_until(&mut first, b"served").await;
        assert_eq!(seen.recv().await.unwrap(), "/first");
    }
    drop(first);
    read_until(&mut second, b"served").await;
}

/// hyper's buffer keeps the size that a large request gave it, and may then take in more than a head's limit at once.
#[tokio::test]
async fn a_head_past_the_limit_is_refused_however_it_arrives() {
    let draining = watch::Sender::new(false);
    let (listener, mut seen) = gate(Limits { first_request: PATIENCE, ..LIMITS }, &draining);
    listener.handler.open.add_permits(1);
    let listener = Arc::new(listener);
    let head = |path: &str, fields: usize, bytes: usize| {
        format!("GET {path} HTTP/1.1\r\n{}\r\n", format!("X: {}\r\n", "x".repeat(bytes / fields)).repeat(fields))
    };
    for (fields, piece_bytes) in [(1, 1 << 20), (1, 4096), (300, 1 << 20), (300, 4096)] {
        for earlier in [0, 3] {
            let (client, server) = tokio::io::duplex(piece_bytes);
            serve(&listener, server, false);
            let (mut answers, mut requests) = tokio::io::split(client);
            let text = head("/earlier", fields, 250 << 10).repeat(earlier) + &head("/large", fields, 300 << 10);
            tokio::spawn(async move { requests.write_all(text.as_bytes()).await });
            read_until(&mut answers, b"HTTP/1.1 431").await;
            let paths: Vec<_> = std::iter::from_fn(|| seen.try_recv().ok()).collect();
            assert_eq!(paths, vec!["/earlier"; earlier]);
        }
    }
}
