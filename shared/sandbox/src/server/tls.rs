//! A second port that speaks TLS, with a self-signed certificate.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::http::HeaderValue;
use axum::http::request::Parts;
use axum::{Router, extract};
use sha2::{Digest, Sha256};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::message::SCHEME_HEADER;
use super::{Server, pipeline};

#[derive(Clone, Debug)]
pub struct TlsPort {
    /// `https://127.0.0.1:PORT`
    pub url: String,
    pub certificate_pem: String,
    /// The certificate's SHA-256, in lower-case hex.
    pub fingerprint: String,
}

impl Server {
    /// Serves over TLS too. Any `certified_name` but `127.0.0.1` fails a client's name check.
    pub fn serve_tls(&self, certified_name: &str) -> io::Result<TlsPort> {
        let identity = rcgen::generate_simple_self_signed([certified_name.to_owned()]).map_err(io::Error::other)?;
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key))
            .map_err(io::Error::other)?;
        let socket = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_nonblocking(true)?;
        let url = format!("https://{}", socket.local_addr()?);
        let _context = self.runtime.enter();
        let (socket, acceptor) = (TcpListener::from_std(socket)?, Arc::new(config).into());
        let serve = |state: extract::State<_>, mut parts: Parts, body: String| {
            parts.headers.insert(SCHEME_HEADER, HeaderValue::from_static("https"));
            pipeline::serve(state, parts, body)
        };
        let router = Router::new().fallback(serve).with_state(self.state.clone());
        self.runtime
            .spawn(axum::serve(Listener { socket, acceptor, handshakes: JoinSet::new() }, router).into_future());
        let fingerprint = hex::encode(Sha256::digest(identity.cert.der()));
        Ok(TlsPort { url, certificate_pem: identity.cert.pem(), fingerprint })
    }
}

struct Listener {
    socket: TcpListener,
    acceptor: TlsAcceptor,
    /// Run side by side, so that a silent client holds up no other.
    handshakes: JoinSet<io::Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl axum::serve::Listener for Listener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = axum::serve::Listener::accept(&mut self.socket) => {
                    let handshake = self.acceptor.accept(stream);
                    self.handshakes.spawn(async move { Ok((handshake.await?, peer)) });
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Ok(connection)) = ended {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}
