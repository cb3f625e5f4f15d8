//! A source's `paging`.

use erpsync_core::config::{Paging, PagingStyle};
use schemars::json_schema;

use super::types::inline_schema;
use crate::system::{
    Choices, Field, FieldPath, KeySpec, Literal, Node, OneOf, Reader, Section, Settings, Tagged, Text, Variants,
    Visible, Whole,
};

/// With a `type` for `rest`, and else with only a `size`.
pub enum PagingSettings {}

inline_schema!([] PagingSettings, |generator| {
    json_schema!({
        "type": "object",
        // Editors offer only the keys of the branch that holds, so `type` is named here too.
        "properties": <Tag as schemars::JsonSchema>::json_schema(generator).get("properties"),
        "if": {"required": ["type"]},
        "then": generator.subschema_for::<Tagged<PagingType>>(),
        "else": generator.subschema_for::<ODataPaging>(),
    })
});

#[derive(Clone, Copy)]
enum PagingType {
    Offset,
    Page,
    Key,
    Cursor,
    NextLink,
}

impl Choices for PagingType {
    const CHOICES: &[(&str, Self)] = &[
        ("offset", Self::Offset),
        ("page", Self::Page),
        ("key", Self::Key),
        ("cursor", Self::Cursor),
        ("next_link", Self::NextLink),
    ];
}

impl Variants for PagingType {
    const NAME: &str = "RestPaging";

    fn keys(self) -> Vec<KeySpec> {
        let own = match self {
            Self::Offset => ByOffset::keys(),
            Self::Page => ByPage::keys(),
            Self::Key => ByKey::keys(),
            Self::Cursor => ByCursor::keys(),
            Self::NextLink => ByLink::keys(),
        };
        [Tag::keys(), own].concat()
    }
}

type PageSize = Whole<u32, 1, 1_000_000>;

crate::settings! {
    struct ODataPaging {
        /// How many rows to ask for at a time.
        size: Field<PageSize> = required("500"),
    }

    struct Tag {
        /// For `rest`: how the next page is asked for.
        r#type: Field<OneOf<PagingType>>,
    }

    struct Sizes {
        /// The query parameter that carries `size`.
        size_param: Field<Literal>,
        /// How many rows to ask for at a time.
        size: Field<PageSize>,
        /// An expression for the count of all rows, in place of the usual names, as in ${response.meta.found} or
        /// ${null}. It sees `response`, `headers` and `status`.
        total: Field<Text>,
    }

    struct ByOffset {
        /// The query parameter that carries the number of rows to skip.
        param: Field<Literal> = required("offset"),
        sizes: Sizes,
    }

    struct ByPage {
        /// The query parameter that carries the page's number.
        param: Field<Literal> = required("page"),
        sizes: Sizes,
        /// The first page's number. Without it, the source is tried for a page 0.
        start: Field<Whole<u64, 0, 1_000_000>>,
    }

    struct ByKey {
        /// The query parameter that carries the last key of the page before.
        param: Field<Literal> = required("after"),
        sizes: Sizes,
    }

    struct ByCursor {
        /// The query parameter that carries the cursor.
        param: Field<Literal> = required("cursor"),
        sizes: Sizes,
        /// Where a reply has the next cursor: a.b or /a/b.
        path: Field<FieldPath> = required("meta.next_cursor"),
    }

    struct ByLink {
        sizes: Sizes,
        /// Where a reply has the next URL: a.b or /a/b.
        path: Field<FieldPath>,
    }
}

impl Reader<'_> {
    pub(crate) fn odata_page_size(&mut self, node: &Node) -> Option<u32> {
        let settings: ODataPaging = self.settings(node, "an odata source's `paging`")?;
        self.read(&settings.size)
    }

    pub(crate) fn paging(&mut self, node: &Node, key_fields: usize) -> Option<Paging> {
        let tag = Tag::of(node).r#type;
        let Some(type_node) = tag.node() else {
            let help = "write it as in `paging: {type: offset, param: skip, size_param: limit, size: 500}`";
            return self.refuse(node, "`paging` needs a `type`: offset, page, key, cursor or next_link", help);
        };
        let kind = self.read(&tag)?;
        if matches!(kind, PagingType::Key) && key_fields > 1 {
            self.error(type_node, "paging by key needs a single key field", "use another type of paging");
        }
        let section = self.section(node, "this type of `paging`", kind.keys())?;
        let ByOffset { param, sizes, .. } = ByOffset::bind(&section);
        if let Some(size_param) = sizes.size_param.node() {
            self.require(&sizes.size, "500");
            if size_param.scalar() == param.node().and_then(Node::scalar) {
                self.error(size_param, "`param` and `size_param` are the same", "give each its own parameter");
            }
        }
        Some(Paging {
            size_param: self.read(&sizes.size_param),
            size: self.read(&sizes.size),
            total: self.read_with(&sizes.total, Self::paging_total),
            style: self.paging_style(kind, &section),
        })
    }

    fn paging_style(&mut self, kind: PagingType, section: &Section) -> PagingStyle {
        match kind {
            PagingType::Offset => PagingStyle::Offset { param: self.read_or_empty(&ByOffset::bind(section).param) },
            PagingType::Key => PagingStyle::Key { param: self.read_or_empty(&ByKey::bind(section).param) },
            PagingType::Page => {
                let ByPage { param, start, .. } = ByPage::bind(section);
                let param = self.read_or_empty(&param);
                PagingStyle::Page { param, start: self.read(&start).unwrap_or(1), start_is_stated: start.is_set() }
            }
            PagingType::Cursor => {
                let ByCursor { param, path, .. } = ByCursor::bind(section);
                PagingStyle::Cursor { param: self.read_or_empty(&param), path: self.read_or_empty(&path) }
            }
            PagingType::NextLink => PagingStyle::NextLink { path: self.read(&ByLink::bind(section).path) },
        }
    }

    fn paging_total(&mut self, node: &Node) -> Option<String> {
        let text = self.text(node)?.trim().to_owned();
        if self.check_template(node, &text, &Visible::only(&["response", "headers", "status"]))?.is_expression() {
            return Some(text);
        }
        self.refuse(node, "this is text, not an expression", "write it as in `total: ${response.meta.count}`")
    }
}
