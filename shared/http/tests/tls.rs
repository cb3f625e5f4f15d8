use std::sync::Arc;

use erpsync_core::config::Tls;
use erpsync_core::connector::{Fault, RemoteError};
use rcgen::{CertifiedKey, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::SingleCertAndKey;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::support::*;

fn identity(name: &str) -> CertifiedKey<KeyPair> {
    rcgen::generate_simple_self_signed([name.to_owned()]).unwrap()
}

fn pin(identity: &CertifiedKey<KeyPair>) -> Tls {
    Tls::Fingerprint(Sha256::digest(identity.cert.der()).iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Reads from a server that shows `shown` and signs with `key`.
async fn read(shown: &CertifiedKey<KeyPair>, key: &KeyPair, tls: Tls) -> Result<Read, RemoteError> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let key = provider.key_provider.load_private_key(PrivateKeyDer::Pkcs8(key.serialize_der().into())).unwrap();
    let resolver = SingleCertAndKey::from(rustls::sign::CertifiedKey::new(vec![shown.cert.der().clone()], key));
    let builder = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let acceptor =
        tokio_rustls::TlsAcceptor::from(Arc::new(builder.with_no_client_auth().with_cert_resolver(Arc::new(resolver))));
    let (listener, url) = listen().await;
    tokio::spawn(async move {
        let mut stream = acceptor.accept(listener.accept().await?.0).await?;
        let _request = stream.read(&mut [0; 4_096]).await?;
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\n[{\"id\":1}]").await?;
        stream.shutdown().await
    });
    let mut setup = Setup::plain(&url.replace("http", "https"), "");
    setup.config.connections.get_mut("system").unwrap().tls = tls;
    setup.read().await
}

#[tokio::test]
async fn a_certificate_is_trusted_by_authority_by_fingerprint_or_blindly() {
    let (own, misnamed) = (identity("127.0.0.1"), identity("erp.example.com"));
    for (shown, tls) in
        [(&own, Tls::Authorities { pem: own.cert.pem() }), (&misnamed, pin(&misnamed)), (&misnamed, Tls::Insecure)]
    {
        assert_eq!(read(shown, &shown.signing_key, tls).await.unwrap().ids(), [1]);
    }
}

#[tokio::test]
async fn any_other_certificate_needs_a_person() {
    let (own, misnamed) = (identity("127.0.0.1"), identity("erp.example.com"));
    for (shown, tls, cause) in [
        (&own, Tls::System, "TLS"),
        (&own, Tls::Authorities { pem: misnamed.cert.pem() }, "not trusted"),
        (&misnamed, Tls::Authorities { pem: misnamed.cert.pem() }, "not valid for name"),
        (&own, pin(&misnamed), "its fingerprint is"),
    ] {
        assert_fails(read(shown, &shown.signing_key, tls).await, Fault::Access, cause);
    }
}

#[tokio::test]
async fn the_pinned_certificate_is_no_use_without_its_key() {
    let own = identity("127.0.0.1");
    assert_fails(read(&own, &KeyPair::generate().unwrap(), pin(&own)).await, Fault::Access, "BadSignature");
}
