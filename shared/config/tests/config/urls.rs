use erpsync_config::{ExprError, Scope, Template};

use crate::json;

fn url(template: &str) -> Result<String, ExprError> {
    let row = json(r#"{"odd": "O'B/1 #2+ä%", "empty": "", "dot": ".", "n": 7}"#);
    Template::parse(template)?.url(&Scope::new().with_row(&row))
}

#[test]
fn values_are_encoded_and_literals_keep_their_structure() {
    for (template, expected) in [
        ("/a/${odd}?q=${odd}", "/a/O%27B%2F1%20%232%2B%C3%A4%25?q=O%27B%2F1%20%232%2B%C3%A4%25"),
        (
            "https://h:80/ä b/%2F/5%?$filter=a eq '${n}'&x[0]=?",
            "https://h:80/%C3%A4%20b/%2F/5%25?$filter=a%20eq%20'7'&x[0]=?",
        ),
        ("/a?x=${none}&y=${empty}&z=a${none}&w=&v=${none}", "/a?y=&z=a&w="),
        ("/a?x=${none}", "/a"),
        ("/a/${dot}b?x=${'&y=1'}", "/a/.b?x=%26y%3D1"),
    ] {
        assert_eq!(url(template).unwrap(), expected);
    }
}

#[test]
fn a_value_cannot_make_a_path_address_something_else() {
    for template in ["/a/${none}", "/a/${empty}/b", "/a/${dot}", "/a/${dot}${dot}/b", "/a/%2e${dot}?x=1"] {
        assert!(url(template).unwrap_err().to_string().contains("path"), "{template}");
    }
}
