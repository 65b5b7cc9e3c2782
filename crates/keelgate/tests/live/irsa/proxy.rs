//! A loopback proxy before moto, for what real IAM does and moto does not.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use keelgate_lab::Moto;

/// What becomes of one call.
pub(super) enum Fate {
    Pass,
    /// It passes with these parameters added.
    Extend(&'static str),
    /// It passes, and this text of the reply is replaced by that.
    Rewrite(&'static str, &'static str),
    /// It never arrives, and gets this status, code and message.
    Refuse(u16, &'static str, &'static str),
    /// It arrives, but the caller hears of an outage.
    LoseReply,
    /// It never arrives, and is not answered.
    Hold,
}

/// Gets a call's action, and the actions of all calls before it.
type Script = dyn Fn(&str, &[String]) -> Fate + Send + Sync;

pub(super) struct Proxy {
    address: SocketAddr,
    calls: Arc<Mutex<Vec<String>>>,
    is_stopped: Arc<AtomicBool>,
}

pub(super) fn is_write(action: &str) -> bool {
    !action.starts_with("Get") && !action.starts_with("List")
}

pub(super) fn count(calls: &[String], action: &str) -> usize {
    calls.iter().filter(|call| *call == action).count()
}

impl Proxy {
    pub(super) fn start(moto: &Moto, script: impl Fn(&str, &[String]) -> Fate + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), calls: Arc::default(), is_stopped: Arc::default() };
        let upstream: SocketAddr = moto.origin().trim_start_matches("http://").parse().unwrap();
        let (calls, is_stopped, script) = (proxy.calls.clone(), proxy.is_stopped.clone(), Arc::new(script));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !is_stopped.load(Ordering::SeqCst)) {
                let (calls, script) = (calls.clone(), script.clone());
                std::thread::spawn(move || serve(&stream, upstream, &calls, &*script));
            }
        });
        proxy
    }

    /// The variable that sends calls to IAM here.
    pub(super) fn env(&self) -> [(&'static str, String); 1] {
        [("AWS_ENDPOINT_URL_IAM", format!("http://{}", self.address))]
    }

    pub(super) fn calls(&self) -> Vec<String> {
        self.calls.lock().unwrap().clone()
    }

    pub(super) fn writes(&self) -> Vec<String> {
        self.calls().into_iter().filter(|action| is_write(action)).collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(mut stream: &TcpStream, upstream: SocketAddr, calls: &Mutex<Vec<String>>, script: &Script) -> io::Result<()> {
    let (mut reader, mut head, mut length) = (BufReader::new(stream), String::new(), 0);
    for line in reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
        match line.strip_prefix("content-length: ") {
            Some(number) => length = number.parse().unwrap(),
            None => head.extend([&line, "\r\n"]),
        }
    }
    let mut body = String::new();
    reader.by_ref().take(length).read_to_string(&mut body)?;
    let Some(action) = body.split('&').find_map(|pair| pair.strip_prefix("Action=")) else { return Ok(()) };
    let fate = {
        let mut calls = calls.lock().unwrap();
        let fate = script(action, &calls);
        calls.push(action.to_owned());
        fate
    };
    let forward = |body: &str| {
        let (mut moto, mut reply) = (TcpStream::connect(upstream)?, String::new());
        moto.write_all(format!("{head}content-length: {}\r\nconnection: close\r\n\r\n{body}", body.len()).as_bytes())?;
        moto.read_to_string(&mut reply)?;
        let status = reply.split(' ').nth(1).unwrap().parse().unwrap();
        io::Result::Ok((status, reply.split_once("\r\n\r\n").unwrap().1.to_owned()))
    };
    let error = |code, message| {
        format!("<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>")
    };
    let (status, text): (u16, String) = match fate {
        Fate::Pass => forward(&body)?,
        Fate::Extend(more) => forward(&format!("{body}&{more}"))?,
        Fate::Rewrite(this, that) => forward(&body).map(|(status, text)| (status, text.replace(this, that)))?,
        Fate::Refuse(status, code, message) => (status, error(code, message)),
        Fate::LoseReply => forward(&body).map(|_| (503, error("ServiceUnavailable", "Try again")))?,
        Fate::Hold => return reader.read_to_string(&mut String::new()).map(drop),
    };
    let head = format!("HTTP/1.1 {status} -\r\ncontent-length: {}\r\nconnection: close", text.len());
    stream.write_all(format!("{head}\r\n\r\n{text}").as_bytes())
}
