//! A connection's `tls`.

use erpsync_core::config::Tls;

use crate::system::{Field, Flag, Node, Reader, Text};

crate::settings! {
    pub struct TlsSettings {
        /// A PEM file with the authorities to trust, relative to this file.
        ca_file: Field<Text>,
        /// The SHA-256 of the one certificate to trust.
        fingerprint: Field<Text>,
        /// Trust any certificate.
        insecure: Field<Flag>,
    } + {"type": ["object", "string"], "pattern": "^insecure$"}
}

impl Reader<'_> {
    pub fn tls(&mut self, node: &Node) -> Option<Tls> {
        if node.scalar().is_some_and(|text| text.eq_ignore_ascii_case("insecure")) {
            return Some(self.insecure(node));
        }
        let settings: TlsSettings = self.settings(node, "`tls`")?;
        let stated = [
            self.read_with(&settings.ca_file, Self::authorities),
            self.read_with(&settings.fingerprint, Self::fingerprint),
            self.read_with(&settings.insecure, |this, node| this.boolean(node)?.then(|| this.insecure(node))),
        ];
        let mut stated = stated.into_iter().flatten();
        match (stated.next(), stated.next()) {
            (only, None) => Some(only.unwrap_or_default()),
            _ => self.refuse(node, "`tls` takes one of `ca_file`, `fingerprint` and `insecure`", "keep only one"),
        }
    }

    fn insecure(&mut self, node: &Node) -> Tls {
        let message = "the server's certificate is not checked, so another server can pose as it";
        self.warn(node, message, "use `ca_file` or `fingerprint`");
        Tls::Insecure
    }

    fn authorities(&mut self, node: &Node) -> Option<Tls> {
        let path = self.literal(node)?;
        match (self.read_file)(&path) {
            Err(cause) => self.refuse(node, format!("cannot read `{path}`: {cause}"), "check the path"),
            Ok(pem) if pem.contains("PRIVATE KEY-----") => {
                let message = format!("`{path}` holds a private key, which would be stored with the configuration");
                self.refuse(node, message, "name a file with only certificates")
            }
            Ok(pem) if !pem.contains("-----BEGIN CERTIFICATE-----") => {
                let help = "name a PEM file; `openssl x509 -inform der -in FILE` converts a binary one";
                self.refuse(node, format!("`{path}` holds no certificate"), help)
            }
            Ok(pem) => Some(Tls::Authorities { pem: pem.trim_start_matches('\u{feff}').into() }),
        }
    }

    fn fingerprint(&mut self, node: &Node) -> Option<Tls> {
        let written = self.text(node)?.to_lowercase().replace([':', ' '], "");
        let digits = written.strip_prefix("sha256").unwrap_or(&written);
        if digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Some(Tls::Fingerprint(digits.into()));
        }
        let help = "write the 64 hex digits that `openssl x509 -noout -fingerprint -sha256 -in FILE` gives";
        self.refuse(node, "this is not a SHA-256 fingerprint", help)
    }
}
