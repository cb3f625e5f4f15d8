//! The settings of an `sqs` connection, which is one queue.

use erpsync_config::system::{Field, KeySpec, Node, Reader, Role, Section, Settings, System, SystemCapabilities, Text};
use erpsync_core::config::{Connection, TemplateText};

const EXAMPLE_URL: &str = "https://sqs.eu-west-1.amazonaws.com/123456789012/orders";
const NO_LOGIN: &str = "remove it: credentials come from the AWS environment";
const ONLY_DRAINED: &str = "remove it: the connection is one queue, which is only drained";

erpsync_config::settings! {
    struct Own {
        /// The queue's URL. Credentials come from the AWS environment.
        url: Field<Text> = required(EXAMPLE_URL),
        auth: Field<Text> = refused(NO_LOGIN),
        headers: Field<Text> = refused(NO_LOGIN),
        tls: Field<Text> = refused(NO_LOGIN),
        partitions: Field<Text> = refused(ONLY_DRAINED),
        webhook: Field<Text> = refused(ONLY_DRAINED),
        settle: Field<Text> = refused(ONLY_DRAINED),
        limits: Field<Text> = refused("remove it; a schedule's `max_items` limits a drain"),
    }
}

pub(crate) struct Config;

impl System for Config {
    fn name(&self) -> &'static str {
        "sqs"
    }

    fn title(&self) -> &'static str {
        "SQS"
    }

    fn a_name(&self) -> String {
        "an sqs".into()
    }

    fn capabilities(&self) -> SystemCapabilities {
        SystemCapabilities { role: Role::Queue, ..SystemCapabilities::default() }
    }

    fn connection_keys(&self) -> Vec<KeySpec> {
        Own::keys()
    }

    fn connection(&self, reader: &mut Reader, section: &Section, common: Connection) -> Option<Connection> {
        let own = Own::bind(section);
        reader.hide_within(&[&own.webhook]);
        let url = reader.read_with(&own.url, |reader, node| queue_url(reader, node, &common.partitions));
        Some(Connection { url: url.unwrap_or_default(), ..common })
    }
}

fn queue_url(reader: &mut Reader, node: &Node, partitions: &[String]) -> Option<TemplateText> {
    let text = reader.literal(node)?;
    let path = text.split_once("://").and_then(|(_, rest)| rest.split_once('/'));
    if path.is_none_or(|(_, path)| path.trim().is_empty()) {
        return reader.refuse(node, "this is not the URL of a queue", format!("write it as in `{EXAMPLE_URL}`"));
    }
    reader.url(node, partitions)
}
