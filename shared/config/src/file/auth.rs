use erpsync_core::config::Auth;

use super::reader::{Reader, Section};
use super::yaml::Node;

#[derive(Clone, Copy)]
enum Kind {
    Basic,
    Bearer,
    Header,
    Oauth2,
}

const KINDS: &[(&str, Kind)] =
    &[("basic", Kind::Basic), ("bearer", Kind::Bearer), ("header", Kind::Header), ("oauth2", Kind::Oauth2)];

impl Kind {
    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Basic => &["type", "username", "password"],
            Self::Bearer => &["type", "token"],
            Self::Header => &["type", "name", "value"],
            Self::Oauth2 => &["type", "token_url", "client_id", "client_secret", "scope"],
        }
    }
}

impl Reader<'_> {
    pub(super) fn auth(&mut self, node: &Node, partitions: &[String]) -> Option<Auth> {
        let Some(kind) = node.get("type") else {
            let mend = "write it as in `auth: {type: bearer, token: \"${secrets.NAME}\"}`";
            return self.refuse(node, "`auth` needs a `type`: basic, bearer, header or oauth2", mend);
        };
        let kind = self.choice(kind, KINDS)?;
        let section = self.section(node, "this type of `auth`", kind.keys())?;
        Some(match kind {
            Kind::Basic => Auth::Basic {
                username: self.required(&section, "username", "NAME", Self::discreet_template).unwrap_or_default(),
                password: self.required_credential(&section, "password"),
            },
            Kind::Bearer => Auth::Bearer { token: self.required_credential(&section, "token") },
            Kind::Header => {
                let name = self.required(&section, "name", "X-Api-Key", Self::header_name);
                Auth::Header { name: name.unwrap_or_default(), value: self.required_credential(&section, "value") }
            }
            Kind::Oauth2 => {
                let example = "https://login.example.com/token";
                let token_url = self.required(&section, "token_url", example, |this, url| this.url(url, partitions));
                Auth::Oauth2 {
                    token_url: token_url.unwrap_or_default(),
                    client_id: self.required(&section, "client_id", "ID", Self::discreet_template).unwrap_or_default(),
                    client_secret: self.required_credential(&section, "client_secret"),
                    scope: self.optional(&section, "scope", Self::discreet_template),
                }
            }
        })
    }

    pub(super) fn required_credential(&mut self, section: &Section, key: &str) -> String {
        self.required(section, key, "\"${secrets.NAME}\"", Self::credential).unwrap_or_default()
    }
}
