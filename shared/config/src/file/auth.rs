//! A connection's `auth`.

use erpsync_core::config::Auth;

use crate::system::{
    Choices, Credential, Field, KeySpec, Node, OneOf, Private, Reader, SECRET, Settings, Tagged, Text, Variants,
};

#[derive(Clone, Copy)]
pub enum AuthType {
    Basic,
    Bearer,
    Header,
    Oauth2,
}

impl Choices for AuthType {
    const CHOICES: &[(&str, Self)] =
        &[("basic", Self::Basic), ("bearer", Self::Bearer), ("header", Self::Header), ("oauth2", Self::Oauth2)];
}

impl Variants for AuthType {
    const NAME: &str = "AuthSettings";

    fn keys(self) -> Vec<KeySpec> {
        let own = match self {
            Self::Basic => Basic::keys(),
            Self::Bearer => Bearer::keys(),
            Self::Header => Header::keys(),
            Self::Oauth2 => Oauth2::keys(),
        };
        [Tag::keys(), own].concat()
    }
}

crate::settings! {
    /// The login of a system that has none of its own.
    pub(crate) struct Login {
        /// How requests prove who sends them.
        auth: Field<Tagged<AuthType>>,
    }

    struct Tag {
        /// The kind of credential.
        r#type: Field<OneOf<AuthType>>,
    }

    struct Basic {
        /// The user's name.
        username: Field<Private> = required("NAME"),
        /// The user's password.
        password: Field<Credential> = required(SECRET),
    }

    struct Bearer {
        /// The token.
        token: Field<Credential> = required(SECRET),
    }

    struct Header {
        /// The header that carries the key, such as X-Api-Key.
        name: Field<Text> = required("X-Api-Key"),
        /// The key.
        value: Field<Credential> = required(SECRET),
    }

    struct Oauth2 {
        /// Where the client-credentials grant is asked for.
        token_url: Field<Text> = required("https://login.example.com/token"),
        /// The application's id.
        client_id: Field<Private> = required("ID"),
        /// The application's secret.
        client_secret: Field<Credential> = required(SECRET),
        /// The scope to ask for.
        scope: Field<Private>,
    }
}

impl Reader<'_> {
    /// `partitions` are the names to try its templates with.
    pub fn auth(&mut self, node: &Node, partitions: &[String]) -> Option<Auth> {
        let tag = Tag::of(node).r#type;
        if !tag.is_set() {
            let help = "write it as in `auth: {type: bearer, token: \"${secrets.NAME}\"}`";
            return self.refuse(node, "`auth` needs a `type`: basic, bearer, header or oauth2", help);
        }
        let kind = self.read(&tag)?;
        let section = self.section(node, "this type of `auth`", kind.keys())?;
        Some(match kind {
            AuthType::Basic => {
                let Basic { username, password, .. } = Basic::bind(&section);
                Auth::Basic { username: self.read_or_empty(&username), password: self.read_or_empty(&password) }
            }
            AuthType::Bearer => Auth::Bearer { token: self.read_or_empty(&Bearer::bind(&section).token) },
            AuthType::Header => {
                let Header { name, value, .. } = Header::bind(&section);
                let name = self.read_with(&name, Self::header_name).unwrap_or_default();
                Auth::Header { name, value: self.read_or_empty(&value) }
            }
            AuthType::Oauth2 => {
                let Oauth2 { token_url, client_id, client_secret, scope, .. } = Oauth2::bind(&section);
                Auth::Oauth2 {
                    token_url: self.read_with(&token_url, |this, url| this.url(url, partitions)).unwrap_or_default(),
                    client_id: self.read_or_empty(&client_id),
                    client_secret: self.read_or_empty(&client_secret),
                    scope: self.read(&scope),
                }
            }
        })
    }
}
