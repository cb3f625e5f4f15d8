//! The connection that `init` writes. It asks for `$metadata` through the same one.

use erpsync_config::system::{ConnectionDraft, LoginOptions, System};

use super::address::{Address, refuse_credentials};
use super::yaml::{list, scalar};
use crate::args::InitArgs;
use crate::failure::{Failure, Result};

pub(super) const NAME: &str = "erp";

pub(super) struct Connection {
    pub system: &'static dyn System,
    pub draft: ConnectionDraft,
}

impl Connection {
    pub(super) fn new(address: &Address, is_example: bool, args: &InitArgs) -> Result<Self> {
        args.token_url.as_deref().map(refuse_credentials).transpose()?;
        let mut draft = ConnectionDraft::default();
        draft.add("type", address.system.name());
        draft.require("url", (!is_example).then(|| scalar(&address.url)), &address.url, "--service-url URL");
        let options = LoginOptions {
            partitions: (!args.partitions.is_empty()).then(|| list(&args.partitions)),
            username: args.username.as_deref().map(scalar),
            client_id: args.client_id.as_deref().map(scalar),
            token_url: args.token_url.as_deref().map(scalar),
            scope: args.scope.as_deref().map(scalar),
            has_token: args.bearer || args.header.is_some(),
            quote: scalar,
        };
        match address.system.starter() {
            Some(starter) => starter.login(&mut draft, &address.service, &options),
            None => odata_login(&mut draft, address, options, args),
        }
        .map_err(Failure::wrong_call)?;
        // People who know curl write `user:password`.
        if args.username.as_ref().is_some_and(|name| name.contains(':')) {
            return Err(Failure::wrong_call(
                "--username takes only the name; store the password with `erpsync secret set ERP_PASSWORD`",
            ));
        }
        if let Some(zone) = &args.timezone {
            draft.add("timezone", &scalar(zone));
        }
        if let Some(fingerprint) = &args.fingerprint {
            draft.add("tls", &format!("{{fingerprint: {}}}", scalar(fingerprint)));
        }
        if let Some(path) = &args.ca_file {
            // The reader looks for it beside the configuration.
            let is_beside = args.file.parent().is_none_or(|folder| folder.as_os_str().is_empty());
            let path = if is_beside { path.clone() } else { std::path::absolute(path).map_err(Failure::failed)? };
            draft.add("tls", &format!("{{ca_file: {}}}", scalar(&path.to_string_lossy())));
        }
        Ok(Self { system: address.system, draft })
    }

    pub(super) fn yaml(&self) -> String {
        let keys: String = self.draft.lines.iter().map(|line| format!("    {line}\n")).collect();
        format!("connections:\n  {NAME}:\n{keys}")
    }

    pub(super) fn suggest_timezone(&mut self) {
        self.draft.lines.push("# timezone: Europe/Berlin    # of the timestamps that carry none".into());
    }
}

fn odata_login(
    draft: &mut ConnectionDraft,
    address: &Address,
    options: LoginOptions,
    args: &InitArgs,
) -> Result<(), &'static str> {
    if address.url.contains("${partition}") {
        draft.require("partitions", options.partitions, "[COMPANY]", "--partition P");
    } else if options.partitions.is_some() {
        return Err(
            "--partition needs `${partition}` in the address, as in 'https://erp.example.com/${partition}/odata'",
        );
    }
    let auth = if let Some(name) = options.username {
        format!("basic, username: {name}, password: {}", ConnectionDraft::PASSWORD)
    } else if args.bearer {
        "bearer, token: \"${secrets.ERP_TOKEN}\"".into()
    } else if let Some(name) = &args.header {
        format!("header, name: {}, value: \"${{secrets.ERP_KEY}}\"", scalar(name))
    } else if let Some(id) = options.client_id {
        let url = options.token_url.ok_or("--client-id needs --token-url")?;
        let scope = options.scope.map(|scope| format!(", scope: {scope}")).unwrap_or_default();
        format!("oauth2, token_url: {url}, client_id: {id}, client_secret: {}{scope}", ConnectionDraft::CLIENT_SECRET)
    } else {
        return Ok(());
    };
    draft.add("auth", &format!("{{type: {auth}}}"));
    Ok(())
}
