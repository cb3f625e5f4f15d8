//! A connection's `tls`, for rustls.

use std::sync::Arc;

use erpsync_core::config::Tls;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore, SignatureScheme,
};
use rustls_platform_verifier::BuilderVerifierExt;
use sha2::{Digest, Sha256};

pub fn client_config(trust: &Tls) -> Result<ClientConfig, Box<dyn std::error::Error>> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = match trust {
        Tls::System => builder.with_platform_verifier()?,
        Tls::Authorities { pem } => {
            let mut roots = RootCertStore::empty();
            for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
                roots.add(certificate?)?;
            }
            builder.with_root_certificates(roots)
        }
        Tls::Fingerprint(_) | Tls::Insecure => {
            let fingerprint = if let Tls::Fingerprint(digits) = trust { Some(digits.clone()) } else { None };
            builder.dangerous().with_custom_certificate_verifier(Arc::new(Pin { fingerprint, algorithms }))
        }
    };
    Ok(builder.with_no_client_auth())
}

/// Certificates are public, so the handshake's signature must still prove that the server has the key.
#[derive(Debug)]
struct Pin {
    /// `None` takes any certificate.
    fingerprint: Option<String>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let seen: String = Sha256::digest(certificate).iter().map(|byte| format!("{byte:02x}")).collect();
        if self.fingerprint.as_ref().is_none_or(|wanted| *wanted == seen) {
            return Ok(ServerCertVerified::assertion());
        }
        let cause: Box<dyn std::error::Error + Send + Sync> = format!("its fingerprint is {seen}").into();
        Err(CertificateError::Other(OtherError(cause.into())).into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
