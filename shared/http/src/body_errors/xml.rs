//! Turns an XML reply into a JSON tree, so that it can be searched for errors.

use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use serde_json::{Map, Value, json};

const DEEPEST: usize = 100;

#[derive(Default)]
struct Element {
    name: String,
    /// Attributes and children, by their names without a prefix.
    members: Map<String, Value>,
    text: String,
}

/// An object with the root element as its one member. `None` for HTML, and for what is not XML.
pub(super) fn tree(xml: &str) -> Option<Value> {
    if !xml.trim_start().starts_with('<') {
        return None;
    }
    let mut reader = Reader::from_str(xml);
    let (mut current, mut outer) = (Element::default(), Vec::new());
    loop {
        match reader.read_event().ok()? {
            Event::Start(_) if outer.len() == DEEPEST => return None,
            Event::Start(start) if start.local_name().as_ref().eq_ignore_ascii_case("html") => return None,
            Event::Start(start) => outer.push(std::mem::replace(&mut current, Element::open(&start))),
            Event::Empty(start) => current.add(Element::open(&start)),
            Event::End(_) => {
                let closed = std::mem::replace(&mut current, outer.pop()?);
                current.add(closed);
            }
            Event::Text(text) => current.text += &*text,
            Event::CData(text) => current.text += &*text,
            Event::GeneralRef(name) => {
                let written = format!("&{};", &*name);
                current.text += unescape(&written).as_deref().unwrap_or(&written);
            }
            Event::Eof => return outer.is_empty().then_some(Value::Object(current.members)),
            _ => {}
        }
    }
}

impl Element {
    fn open(start: &BytesStart) -> Self {
        let attributes = start.attributes().flatten().filter(|it| it.key.as_namespace_binding().is_none());
        let members = attributes.filter_map(|it| {
            let value = it.normalized_value(XmlVersion::Implicit1_0).ok()?;
            Some((it.key.local_name().as_ref().to_owned(), Value::from(&*value)))
        });
        // `xsi:nil` and `xsi:type` describe the element, and are not its content.
        let members = members.filter(|(name, _)| name != "nil" && name != "type").collect();
        Self { name: start.local_name().as_ref().to_owned(), members, text: String::new() }
    }

    fn add(&mut self, child: Self) {
        let (name, value) = child.into_member();
        match self.members.get_mut(&name) {
            Some(Value::Array(siblings)) => siblings.push(value),
            Some(first) => *first = json!([first.take(), value]),
            None => drop(self.members.insert(name, value)),
        }
    }

    fn into_member(self) -> (String, Value) {
        let Self { name, mut members, text } = self;
        // XML-RPC writes `<member><name>faultString</name><value><string>…`.
        if let ("member", Some(Value::String(name)), Some(typed)) = (&*name, members.get("name"), members.get("value"))
        {
            let value = typed.as_object().and_then(|typed| typed.values().next()).unwrap_or(typed);
            return (name.clone(), value.clone());
        }
        let text = text.trim();
        if members.is_empty() {
            // Unlike `<errors/>`, a fault is one even if it is empty.
            let is_bare_fault = text.is_empty() && name.eq_ignore_ascii_case("fault");
            return (name, if is_bare_fault { "no reason is given" } else { text }.into());
        }
        if !text.is_empty() {
            members.insert("text".into(), text.into());
        }
        (name, Value::Object(members))
    }
}
