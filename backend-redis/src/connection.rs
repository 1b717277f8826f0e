//! One socket to one server.
//!
//! The redis crate packs the commands and parses the replies. The socket is ours, because its
//! connections do not tell a command that was never written from one whose reply was lost.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use counterstore_core::{Error, Result};
use futures_util::stream::{self, BoxStream, StreamExt};
use redis::{Cmd, FromRedisValue, RedisResult, ServerError, Value, cmd};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::address::Address;
use crate::settings::{Credentials, Settings};
use crate::{server_info, unavailable};

/// Well below the idle timeouts of NATs and load balancers. One that drops a connection tells
/// nobody, and the next call on it would have an unknown outcome.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(30);

pub(crate) struct Connection {
    pub(crate) address: Address,
    /// Differs between servers, and between runs of one. Empty for a sentinel.
    pub(crate) run_id: String,
    replies: BoxStream<'static, RedisResult<Value>>,
    writer: Pin<Box<dyn AsyncWrite + Send>>,
    outgoing: Vec<u8>,
    written: usize,
}

impl Connection {
    fn new(address: &Address, socket: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (reader, writer) = tokio::io::split(socket);
        // A stream keeps a half-read reply when the future that waits for it is dropped.
        let replies = stream::unfold(
            (Default::default(), reader),
            |(mut decoder, mut reader)| async {
                let reply = redis::parse_redis_value_async(&mut decoder, &mut reader).await;
                Some((reply, (decoder, reader)))
            },
        );
        Self {
            address: address.clone(),
            run_id: String::new(),
            replies: replies.boxed(),
            writer: Box::pin(writer),
            outgoing: Vec::new(),
            written: 0,
        }
    }

    /// Where to append packed commands. They leave during [`next_reply`](Self::next_reply).
    pub(crate) fn outgoing(&mut self) -> &mut Vec<u8> {
        // Under steady load a slow socket never catches up, so the buffer would never be cleared.
        if self.written > self.outgoing.len() / 2 {
            self.outgoing.drain(..self.written);
            self.written = 0;
        }
        &mut self.outgoing
    }

    /// Writes what is waiting, and reads one reply. Dropping the future loses nothing.
    pub(crate) async fn next_reply(&mut self) -> Result<Value> {
        let reply = poll_fn(|cx| {
            let sent = self.poll_send(cx);
            // A server that hangs up often says why first.
            match (self.replies.poll_next_unpin(cx), sent) {
                (Poll::Ready(Some(reply)), _) => Poll::Ready(reply),
                (_, Poll::Ready(Err(problem))) => Poll::Ready(Err(problem.into())),
                _ => Poll::Pending,
            }
        });
        reply.await.map_err(|problem| {
            let address = &self.address;
            unavailable(format!(
                "lost the connection to Redis at {address}: {problem}"
            ))
            .with_source(problem)
        })
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.outgoing.is_empty() {
            return Poll::Pending;
        }
        while self.written < self.outgoing.len() {
            let rest = &self.outgoing[self.written..];
            match ready!(self.writer.as_mut().poll_write(cx, rest))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        ready!(self.writer.as_mut().poll_flush(cx))?;
        self.outgoing.clear();
        self.outgoing.shrink_to(1 << 20);
        self.written = 0;
        Poll::Ready(Ok(()))
    }

    /// Runs one command on a connection that has no other under way.
    pub(crate) async fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        command.write_packed_command(&mut self.outgoing);
        let reply = self.next_reply().await?;
        read_reply(&self.address, reply)
    }

    async fn log_in(&mut self, credentials: &Credentials) -> Result<()> {
        if *credentials == Credentials::default() {
            return Ok(());
        }
        cmd("AUTH")
            .arg(&credentials.username)
            .arg(credentials.password.as_deref().unwrap_or_default())
            .write_packed_command(&mut self.outgoing);
        match self.next_reply().await? {
            // The rest of the message may repeat the password.
            Value::ServerError(error) => Err(unavailable(format!(
                "Redis at {} refused the user name or password ({})",
                self.address,
                error.code()
            ))),
            _ => Ok(()),
        }
    }
}

/// Converts the reply to a command that changes nothing.
pub(crate) fn read_reply<T: FromRedisValue>(server: &Address, reply: Value) -> Result<T> {
    match reply {
        Value::ServerError(error) => Err(refusal(server, &error)),
        reply => T::from_redis_value(reply).map_err(|problem| {
            unavailable(format!("Redis at {server} gave an unexpected reply")).with_source(problem)
        }),
    }
}

pub(crate) fn refusal(server: &Address, error: &ServerError) -> Error {
    let (code, details) = (error.code(), error.details().unwrap_or_default());
    unavailable(format!("Redis at {server} answered: {code} {details}"))
}

/// Opens connections with one store's settings.
pub(crate) struct Dialer {
    pub(crate) settings: Settings,
    #[cfg(feature = "tls")]
    tls: Option<crate::tls::Tls>,
}

impl Dialer {
    pub(crate) fn new(settings: Settings) -> Result<Self> {
        Ok(Self {
            #[cfg(feature = "tls")]
            tls: (settings
                .uses_tls
                .then(|| crate::tls::Tls::new(&settings.tls)))
            .transpose()?,
            settings,
        })
    }

    /// A connection to a primary that is fit to keep limits, with its database selected.
    pub(crate) async fn primary(&self, address: &Address) -> Result<Connection> {
        self.patiently(address, async {
            let mut connection = self.open(address, &self.settings.credentials).await?;
            let info: String = connection.query(&cmd("INFO")).await?;
            connection.run_id = server_info::check(&info, address, &self.settings)?;
            if self.settings.database != 0 {
                let () = connection
                    .query(cmd("SELECT").arg(self.settings.database))
                    .await?;
            }
            Ok(connection)
        })
        .await
    }

    /// Bounds an exchange that no call's deadline covers. Connecting takes several round trips,
    /// so it gets longer than a short timeout would give it.
    pub(crate) async fn patiently<T>(
        &self,
        server: &Address,
        exchange: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let limit = self
            .settings
            .timeout
            .clamp(Duration::from_secs(2), Duration::from_secs(10));
        let result = tokio::time::timeout(limit, exchange).await;
        result.unwrap_or_else(|_| Err(no_answer(server, limit)))
    }

    pub(crate) async fn open(&self, address: &Address, login: &Credentials) -> Result<Connection> {
        let mut connection = self.open_socket(address).await.map_err(|problem| {
            unavailable(format!("cannot connect to Redis at {address}: {problem}"))
                .with_source(problem)
        })?;
        connection.log_in(login).await?;
        Ok(connection)
    }

    async fn open_socket(&self, address: &Address) -> io::Result<Connection> {
        match address {
            Address::Tcp { host, port } => {
                let tcp = open_tcp(host, *port).await?;
                #[cfg(feature = "tls")]
                if let Some(tls) = &self.tls {
                    return Ok(Connection::new(address, tls.secure(host, tcp).await?));
                }
                Ok(Connection::new(address, tcp))
            }
            #[cfg(unix)]
            Address::Unix(path) => Ok(Connection::new(
                address,
                tokio::net::UnixStream::connect(path).await?,
            )),
            #[cfg(not(unix))]
            Address::Unix(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}

async fn open_tcp(host: &str, port: u16) -> io::Result<TcpStream> {
    let tcp = TcpStream::connect((host, port)).await?;
    tcp.set_nodelay(true)?;
    SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
    // Or the kernel would go on delivering calls that have long been given up.
    tcp.set_zero_linger()?;
    Ok(tcp)
}

pub(crate) fn no_answer(server: &Address, limit: Duration) -> Error {
    unavailable(format!("Redis at {server} did not answer within {limit:?}"))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn an_idle_socket_is_kept_alive() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        let tcp = open_tcp("127.0.0.1", port).await.unwrap();
        assert!(SockRef::from(&tcp).keepalive().unwrap());
    }

    #[test]
    fn a_socket_that_never_catches_up_keeps_only_what_is_unsent() {
        let (socket, mut server) = tokio::io::duplex(100);
        let mut connection = Connection::new(&Address::Unix("test".into()), socket);
        connection.outgoing().extend([0; 100]);
        for round in 0..200 {
            connection.outgoing().extend([round + 1; 100]);
            assert!(connection.next_reply().now_or_never().is_none());
            let mut received = [0; 100];
            let read = server.read_exact(&mut received).now_or_never();
            assert_eq!((read.unwrap().unwrap(), received), (100, [round; 100]));
        }
        assert!(connection.outgoing.len() <= 400);
    }
}
