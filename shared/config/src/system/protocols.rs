//! The two types of connection that are only a protocol: `odata` and `rest`.

use erpsync_core::config::{Approach, Source};

use super::{Reader, SourceSettings, System, SystemCapabilities, TargetSettings};
use crate::file::request::sends;

pub struct OData;
pub struct Rest;

impl System for OData {
    fn name(&self) -> &'static str {
        "odata"
    }

    fn source(&self, reader: &mut Reader, settings: &SourceSettings, source: &mut Source) {
        let SourceSettings { row, read, rows, .. } = settings;
        reader.require(&read.entity, "Items");
        let help = "remove it, or make the connection's type `rest`";
        reader.forbid(&[&read.list, &read.get, rows], "an odata source", help);
        if let Some(node) = row.changed.node() {
            reader.refuse_computed_timestamp(node, source);
        }
        source.page_size = reader.read_with(&read.paging, Reader::odata_page_size);
    }
}

impl System for Rest {
    fn name(&self) -> &'static str {
        "rest"
    }

    fn capabilities(&self) -> SystemCapabilities {
        SystemCapabilities { needs_get_request: true, ..SystemCapabilities::default() }
    }

    fn source(&self, reader: &mut Reader, settings: &SourceSettings, source: &mut Source) {
        let SourceSettings { row, read, .. } = settings;
        reader.require(&read.list, "GET /items");
        let help = "ask for it in the query of `list` and `get`";
        reader.forbid(&[&read.fields, &read.expand, &read.filter], "a rest source", help);
        if let (Some(node), Some(get)) = (read.get.node(), &source.get)
            && !sends(get, "key")
        {
            reader.error(node, "`get` never reads `key`", "write it as in `GET /items/${key}`");
        }
        if let (Some(node), Some(list)) = (row.changed.node(), &source.list)
            && !sends(list, "since")
            && source.approach != Some(Approach::Copy)
        {
            let message = "`list` never reads `since`, so every run will copy the whole source";
            reader.warn(node, message, "ask for the changes, as in `GET /items?changed_after=${since}`");
        }
        source.paging = reader.read_with(&read.paging, |reader, paging| reader.paging(paging, source.key.len()));
    }

    fn check_target(&self, reader: &mut Reader, settings: &TargetSettings) {
        let help = "write requests, as in `upsert: PUT /items/${id}`, or make the connection's type `odata`";
        reader.forbid(&[&settings.entity], "a rest target", help);
    }
}
