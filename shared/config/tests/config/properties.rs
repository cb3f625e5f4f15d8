use erpsync_config::{Scope, Template};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::files::FULL;

fn compute(template: &str, row: &Value) -> Value {
    Template::parse(template).unwrap().value(&Scope::new().with_row(row)).unwrap()
}

const TOKENS: &str =
    r#"a 1 0.5 'ä' " ( ) [ ] { } , . : + - * / % ?? == < ! in if else null slice( datetime( round( \ ${"#;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn arithmetic_agrees_with_integers(a: i64, b in 1..i64::MAX) {
        let row = json!({"a": a, "b": b});
        let (a, b) = (i128::from(a), i128::from(b));
        let rounded = (2 * a + a.signum() * b) / (2 * b);
        let computed = compute("${a + b} ${a * b} ${a % b} ${a * b / b} ${round(a / b)}", &row);
        prop_assert_eq!(computed, format!("{} {} {} {a} {rounded}", a + b, a * b, a % b));
    }

    #[test]
    fn a_value_comes_out_of_a_url_as_it_went_in(text in "[ -~ä\n]{3,12}") {
        let row = json!({"v": text});
        let url = Template::parse("http://h/a/${v}?q=${v}").unwrap().url(&Scope::new().with_row(&row)).unwrap();
        let url = url::Url::parse(&url).unwrap();
        let decode = |part| percent_encoding::percent_decode_str(part).decode_utf8().unwrap();
        prop_assert_eq!(url.path_segments().unwrap().map(decode).collect::<Vec<_>>(), ["a", &text]);
        prop_assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("q".into(), text.as_str().into())]);
    }

    #[test]
    fn no_expression_panics(tokens in prop::collection::vec(select(TOKENS.split(' ').collect::<Vec<_>>()), 0..8)) {
        let computed = Template::parse(&format!("${{{}}}", tokens.concat())).and_then(|t| t.text(&Scope::new()));
        prop_assert!(computed.err().is_none_or(|error| !error.to_string().is_empty()));
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_at_one_of_its_lines(at in 0..FULL.len() - 9, cut in 0..9usize, new in "[ -~ä\n\t]{0,3}") {
        let text = format!("{}{new}{}", &FULL[..at], &FULL[at + cut..]);
        for problem in crate::check(&text).map_or_else(|problems| problems, |checked| checked.warnings) {
            prop_assert!(problem.line <= text.lines().count() + 1 && !problem.help.is_empty());
        }
    }
}
