//! OAuth 1.0a with HMAC-SHA256.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use sha2::Sha256;
use url::Url;

use erpsync_http::urls::encode;

/// The four values that activating an integration yields.
pub(crate) struct Integration {
    pub(crate) consumer_key: String,
    pub(crate) consumer_secret: String,
    pub(crate) access_token: String,
    pub(crate) token_secret: String,
}

impl Integration {
    /// Magento sorts names in natural order, which is this order while no index in the query is above 9.
    pub(super) fn authorization(&self, method: &Method, url: &Url, nonce: &str, second: i64) -> String {
        let second = second.to_string();
        let own = [
            ("oauth_consumer_key", self.consumer_key.as_str()),
            ("oauth_nonce", nonce),
            ("oauth_signature_method", "HMAC-SHA256"),
            ("oauth_timestamp", &second),
            ("oauth_token", &self.access_token),
            ("oauth_version", "1.0"),
        ];
        let mut pairs: Vec<_> = url.query_pairs().map(|(name, value)| (encode(&name), encode(&value))).collect();
        pairs.extend(own.map(|(name, value)| (encode(name), encode(value))));
        pairs.sort();
        let pairs: Vec<_> = pairs.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let address = url.origin().ascii_serialization() + url.path();
        let key = format!("{}&{}", encode(&self.consumer_secret), encode(&self.token_secret));
        let mut mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes keys of any length");
        mac.update(format!("{method}&{}&{}", encode(&address), encode(&pairs.join("&"))).as_bytes());
        let signature = BASE64_STANDARD.encode(mac.finalize().into_bytes());
        let fields = own.into_iter().chain([("oauth_signature", signature.as_str())]);
        let fields: Vec<_> = fields.map(|(name, value)| format!("{name}=\"{}\"", encode(value))).collect();
        format!("OAuth {}", fields.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_known_request_gets_the_known_signature() {
        let integration = Integration {
            consumer_key: "k".repeat(32),
            consumer_secret: "csecret".into(),
            access_token: "t".repeat(32),
            token_secret: "tsecret".into(),
        };
        let expected = format!("oauth_signature=\"{}\"", encode("3y9Vq8SK+l8ahzzV5FlBrAxxXjPGxKzBs/1Kt90K+90="));
        for url in [
            "https://shop.example/rest/all/V1/orders?searchCriteria[pageSize]=2",
            "https://shop.example:443/rest/all/V1/orders?searchCriteria%5BpageSize%5D=2",
        ] {
            let header = integration.authorization(&Method::GET, &url.parse().unwrap(), "abc123", 1_800_000_000);
            assert!(header.ends_with(&expected), "{header}");
        }
    }
}
