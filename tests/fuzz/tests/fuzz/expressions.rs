//! Expressions from the grammar in docs/expressions.md, whole and damaged.

use erpsync_config::{ExprError, Reads, Scope, Template};
use fastrand::Rng;
use serde_json::Value;

use crate::mutate::{self, awkward_value, pick};
use crate::runner::fuzz;

const ROW: &str = r#"{"Price": 19.90, "Count": 3, "Amount": "-2.50", "Name": " Crème İß😀 ", "Odd": null, "Yes": true,
    "Lines": [{"n": 1, "q": "2.5"}, {"n": 2, "q": null}], "At": "2031-03-30T02:30:00", "Old": "/Date(1751380200000+0060)/",
    "Day": {"year": 2031, "month": 5, "day": 6}}"#;

/// Separated by blanks.
const NUMBERS: &str = "0 1 2 7 12 0.5 19.90 Price Count Amount Odd 100 2031 9223372036854775807 253402300800 \
    0.0000000000000000000000000000001 99999999999999999999999999999999999999999999999999";
const OTHERS: &str = r#"null true false Yes Name At Old Day Lines row Absent '' 'q' "ä\n" '..' '14:05' '1e5' '_xD83D_'
    '_x002D_' '%d.%m.%Y' '%-300Y%.9f%:z%' '%Q%s%^a' 'Europe/Amsterdam' '9999-12-31T23:59:59Z' '-009999-01-01' '}${'"#;
/// Each with a number of arguments that it takes.
const FUNCTIONS: &str = "round1 round2 number1 text1 len1 lower1 upper1 trim1 replace3 slice2 slice3 split2 join2 \
    enum_name1 slug1 contains2 starts_with2 first1 sum1 pluck2 find3 json1 base64url1 datetime1 datetime2 datetime3 \
    datetime6 datetime7 format_date2 format_date3";
/// From the loosest to the tightest.
const OPERATORS: [&str; 6] = ["||", "&&", "== != < <= > >= in", "??", "+ -", "* / %"];
const COMPARISONS: usize = 2;
const UNARY: usize = OPERATORS.len();
const OPERAND: usize = UNARY + 1;
const PIECES: &[&str] =
    &["(", ")", "[", "]", "{", "}", "${", "$${", "'", "\"", "\\", ",", ".", ":", "-", "!", " if ", " else ", "é", "9"];

/// One expression, written with only the brackets that it needs, and with all that it can have.
struct Written {
    bare: String,
    bracketed: String,
    level: usize,
}

impl Written {
    fn of(level: usize, parts: &[Self], write: impl Fn(Vec<&str>) -> String) -> Self {
        let bracketed = write(parts.iter().map(|part| part.bracketed.as_str()).collect());
        let bare = write(parts.iter().map(|part| part.bare.as_str()).collect());
        Self { bare, bracketed: format!("( {bracketed} )"), level }
    }

    fn at_least(self, level: usize) -> Self {
        if self.level >= level { self } else { Self { bare: format!("({})", self.bare), ..self } }
    }
}

fn word<'a>(random: &mut Rng, words: &'a str) -> &'a str {
    pick(random, &Vec::from_iter(words.split_whitespace()))
}

fn expression(random: &mut Rng, depth: u8) -> Written {
    let parts = |random: &mut Rng, count| {
        Vec::from_iter((0..count).map(|_| {
            let depth = random.u8(..depth);
            expression(random, depth)
        }))
    };
    match if depth == 0 { random.u8(..2) } else { random.u8(2..14) } {
        kind @ (0 | 1) => {
            let leaf = word(random, if kind == 0 { NUMBERS } else { OTHERS });
            Written::of(OPERAND, &[], |_| leaf.to_owned())
        }
        2..6 => {
            let level = random.usize(..OPERATORS.len()).max(random.usize(..OPERATORS.len()));
            let (operator, mut sides) = (word(random, OPERATORS[level]), parts(random, 2));
            let left = sides.remove(0).at_least(level + usize::from(level == COMPARISONS));
            Written::of(level, &[left, sides.remove(0).at_least(level + 1)], |it| it.join(&format!(" {operator} ")))
        }
        6 => {
            let sign = word(random, "- !");
            Written::of(UNARY, &[parts(random, 1).remove(0).at_least(UNARY)], |it| format!("{sign}{}", it[0]))
        }
        7 => {
            let mut parts = parts(random, 2);
            let whole = parts.remove(0).at_least(OPERAND);
            Written::of(OPERAND, &[whole, parts.remove(0)], |it| format!("{}[{}]", it[0], it[1]))
        }
        8 if random.bool() => Written::of(OPERAND, &parts(random, 2), |it| format!("[{}]", it.join(", "))),
        8 => Written::of(OPERAND, &parts(random, 2), |it| format!("{{q: {}, 'n': {}}}", it[0], it[1])),
        9 => Written::of(0, &parts(random, 3), |it| format!("(if ({}) {{ {} }} else {{ {} }})", it[0], it[1], it[2])),
        _ => {
            let function = word(random, FUNCTIONS);
            let (name, count) = function.split_at(function.len() - 1);
            Written::of(OPERAND, &parts(random, count.parse().unwrap()), |it| format!("{name}({})", it.join(", ")))
        }
    }
}

fn row(random: &mut Rng) -> Value {
    let mut row: Value = serde_json::from_str(ROW).unwrap();
    row["Odd"] = awkward_value(random);
    row
}

fn value(template: &Template, row: &Value) -> Result<Value, ExprError> {
    template.value(&Scope::new().with_row(row))
}

/// What holds for any template that can be read.
fn check(template: &Template, row: &Value) -> &'static str {
    let computed = value(template, row);
    if template.reads("row") != Reads::Whole {
        let (named, mut narrow) = (template.row_fields(), row.clone());
        narrow.as_object_mut().unwrap().retain(|name, _| named.iter().any(|field| field.name == *name));
        assert_eq!(value(template, &narrow), computed, "it reads a field that it does not name");
    }
    let text = template.text(&Scope::new().with_row(row));
    let Ok(computed) = computed else {
        assert!(text.is_err_and(|error| !error.to_string().is_empty()), "it has a text, but no value");
        return "fails";
    };
    let json = computed.to_string();
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), computed, "its value does not survive as JSON");
    let wanted = if computed.is_null() { "" } else { computed.as_str().unwrap_or(&json) };
    assert_eq!(text.unwrap(), wanted, "its text is not its value");
    "computed"
}

fn check_in_url(expression: &str, row: &Value) {
    let template = Template::parse(&format!("http://erp.test/a/${{{expression}}}/b?q=x${{{expression}}}&z=1")).unwrap();
    let Ok(url) = template.url(&Scope::new().with_row(row)) else { return };
    let url = url::Url::parse(&url).unwrap();
    let (segments, pairs) = (Vec::from_iter(url.path_segments().unwrap()), Vec::from_iter(url.query_pairs()));
    assert!(matches!(segments[..], ["a", _, "b"]) && pairs.len() == 2 && pairs[1].1 == "1", "it reshapes {url}");
}

#[test]
fn an_expression_means_the_same_with_all_its_brackets_and_stays_in_its_place_in_a_url() {
    fuzz(3000, &["computed", "fails"], |case| {
        let depth = case.random.u8(1..5);
        let (Written { bare, bracketed, .. }, row) = (expression(&mut case.random, depth), row(&mut case.random));
        case.tries(format!("{bare} with {}", row["Odd"]));
        let [template, twin] = [&bare, &bracketed].map(|text| Template::parse(&format!("${{{text}}}")).unwrap());
        assert_eq!(value(&template, &row).ok(), value(&twin, &row).ok(), "it differs from {bracketed}");
        check_in_url(&bare, &row);
        check(&template, &row)
    });
}

#[test]
fn a_damaged_template_is_refused_with_a_cause_or_behaves_like_any_other() {
    fuzz(4000, &["computed", "fails", "refused"], |case| {
        let valid = format!("${{{}}}", expression(&mut case.random, 3).bare);
        let (text, row) = (mutate::text(&mut case.random, &valid, PIECES), row(&mut case.random));
        case.tries(format!("{text} with {}", row["Odd"]));
        match Template::parse(&text) {
            Ok(template) => check(&template, &row),
            Err(error) => {
                assert!(text.contains("${") && !error.to_string().is_empty());
                "refused"
            }
        }
    });
}
