use erpsync_core::config::{Paging, PagingStyle};

use super::reader::{Reader, Section};
use super::templates::Sees;
use super::yaml::Node;

const MAX_PAGE_SIZE: u32 = 1_000_000;

#[derive(Clone, Copy)]
enum Kind {
    Offset,
    Page,
    Key,
    Cursor,
    NextLink,
}

const KINDS: &[(&str, Kind)] = &[
    ("offset", Kind::Offset),
    ("page", Kind::Page),
    ("key", Kind::Key),
    ("cursor", Kind::Cursor),
    ("next_link", Kind::NextLink),
];

impl Kind {
    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Offset | Self::Key => &["type", "param", "size_param", "size", "total"],
            Self::Page => &["type", "param", "size_param", "size", "total", "start"],
            Self::Cursor => &["type", "param", "size_param", "size", "total", "path"],
            Self::NextLink => &["type", "size_param", "size", "total", "path"],
        }
    }
}

impl Reader<'_> {
    pub(super) fn odata_page_size(&mut self, node: &Node) -> Option<u32> {
        let section = self.section(node, "an odata source's `paging`", &["size"])?;
        self.required(&section, "size", "500", Self::page_size)
    }

    pub(super) fn paging(&mut self, node: &Node, key_fields: usize) -> Option<Paging> {
        let Some(kind_node) = node.get("type") else {
            let mend = "write it as in `paging: {type: offset, param: skip, size_param: limit, size: 500}`";
            return self.refuse(node, "`paging` needs a `type`: offset, page, key, cursor or next_link", mend);
        };
        let kind = self.choice(kind_node, KINDS)?;
        if matches!(kind, Kind::Key) && key_fields > 1 {
            self.error(kind_node, "paging by key needs a single key field", "use another type of paging");
        }
        let section = self.section(node, "this type of `paging`", kind.keys())?;
        if let Some(size_param) = section.get("size_param") {
            self.require(&section, "size", "500");
            if size_param.scalar() == section.get("param").and_then(Node::scalar) {
                self.error(size_param, "`param` and `size_param` are the same", "give each its own parameter");
            }
        }
        Some(Paging {
            size_param: self.optional(&section, "size_param", Self::literal),
            size: self.optional(&section, "size", Self::page_size),
            total: self.optional(&section, "total", Self::paging_total),
            style: self.paging_style(kind, &section),
        })
    }

    fn paging_style(&mut self, kind: Kind, section: &Section) -> PagingStyle {
        let mut param = |example| self.required(section, "param", example, Self::literal).unwrap_or_default();
        match kind {
            Kind::Offset => PagingStyle::Offset { param: param("offset") },
            Kind::Key => PagingStyle::Key { param: param("after") },
            Kind::Page => PagingStyle::Page {
                param: param("page"),
                start: self.optional(section, "start", |this, node| this.whole(node, 0..=1_000_000)).unwrap_or(1),
                start_is_stated: section.get("start").is_some(),
            },
            Kind::Cursor => PagingStyle::Cursor {
                param: param("cursor"),
                path: self.required(section, "path", "meta.next_cursor", Self::json_path).unwrap_or_default(),
            },
            Kind::NextLink => PagingStyle::NextLink { path: self.optional(section, "path", Self::json_path) },
        }
    }

    fn paging_total(&mut self, node: &Node) -> Option<String> {
        let text = self.text(node)?.trim().to_owned();
        if self.check_template(node, &text, &Sees::only(&["response", "headers", "status"]))?.is_expression() {
            return Some(text);
        }
        self.refuse(node, "this is text, not an expression", "write it as in `total: ${response.meta.count}`")
    }

    fn page_size(&mut self, node: &Node) -> Option<u32> {
        self.whole(node, 1..=MAX_PAGE_SIZE)
    }
}
