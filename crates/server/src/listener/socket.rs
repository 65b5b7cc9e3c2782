//! An accepted socket, which tells its connection's account what is read and whether writes go through.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::peer::ConnectionUsage;

/// Go's default. It finds a client that has vanished, and keeps a quiet watch alive through a load balancer.
const KEEPALIVE: Duration = Duration::from_secs(15);

pub(super) struct Socket {
    stream: TcpStream,
    account: Arc<ConnectionUsage>,
    is_blocked: bool,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, account: Arc<ConnectionUsage>) -> Self {
        // These fail only on a socket that is already closed, which its first read will show.
        let options = SockRef::from(&stream);
        let _ = options.set_tcp_nodelay(true);
        let _ = options.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE));
        crate::system::limit_unsent_bytes(&options);
        Self { stream, account, is_blocked: false }
    }

    /// Waits until the client has sent something.
    pub(super) async fn readable(&self) -> io::Result<()> {
        self.stream.readable().await
    }

    fn note_write(&mut self, context: &Context<'_>, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        let was_blocked = std::mem::replace(&mut self.is_blocked, written.is_pending());
        if was_blocked != self.is_blocked {
            self.account.set_blocked(self.is_blocked);
        }
        // A tunnel has left its connection's task, so this is the only place where it learns that it was shed.
        if (was_blocked || self.is_blocked) && self.account.claim.poll_shed(context).is_ready() {
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        written
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.account.claim.budget.is_crowded() {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.account.update(|usage| usage.read(buffer.filled().len() - before));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.note_write(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.note_write(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.is_blocked {
            // An orderly close would wait in the kernel, behind the data that the client does not read.
            let _ = SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;
    use tokio::sync::Semaphore;

    use super::*;
    use crate::listener::BUDGET;

    #[tokio::test]
    async fn an_accepted_connection_has_a_keepalive() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let account = ConnectionUsage::new(&BUDGET, 0, Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap());
        let socket = Socket::new(listener.accept().await.unwrap().0, account);
        let options = SockRef::from(&socket.stream);
        assert_eq!((options.keepalive().unwrap(), options.tcp_keepalive_time().unwrap()), (true, KEEPALIVE));
    }
}
