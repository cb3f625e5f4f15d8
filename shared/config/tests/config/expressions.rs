use base64::Engine;
use erpsync_config::{Reads, Scope, Template};

use crate::json;

const ROW: &str = r#"{"Price": 19.90, "Big": 12345678901234567.89, "Huge": 1e999999999, "Tiny": 1e-999999999,
    "Exp": 1.5e3, "Amount": "19.90", "Name": " Crème Brûlée ", "odd name": 1, "key": "field", "Größe": 2,
    "Lines": [{"n": 1, "q": "2.5"}, {"n": 2, "q": null}, {"n": 3, "q": 1}],
    "At": {"__class__": "datetime", "year": 2031, "month": 5, "day": 6, "hour": 14, "minute": 5, "second": 9,
           "microsecond": 120000},
    "Day": {"year": 2031, "month": 5, "day": 6}}"#;

fn compute(template: &str) -> Result<String, String> {
    let (row, key) = (json(ROW), json(r#""K-1""#));
    let value =
        Template::parse(template).and_then(|parsed| parsed.value(&Scope::new().with("key", &key).with_row(&row)));
    value.map(|value| value.to_string()).map_err(|error| error.to_string())
}

/// Each line is an expression, `=>`, and its JSON; or `=>!` and a part of its error.
fn assert_table(table: &str) {
    let is_wrong = |line: &&str| {
        let (expression, expected) = line.split_once("=>").unwrap();
        let computed = compute(&format!("${{{expression}}}"));
        let is_right = match (expected.strip_prefix('!'), &computed) {
            (Some(part), Err(error)) => error.contains(part.trim()),
            (None, Ok(value)) => value == expected.trim(),
            _ => false,
        };
        if !is_right {
            eprintln!("{} gave {computed:?}", line.trim());
        }
        !is_right
    };
    assert_eq!(table.trim().lines().filter(is_wrong).count(), 0);
}

#[test]
fn arithmetic_is_exact() {
    assert_table(
        r#"
        Price => 19.90
        Big => 12345678901234567.89
        Price * 3 => 59.70
        Price * 1 => 19.90
        Big + 0.01 => 12345678901234567.90
        0.1 + 0.2 => 0.3
        1 + 2 * 3 - -4 => 11
        (1 + 2) * 3 => 9
        10 - 2 - 3 => 5
        7 / 2 => 3.5
        10.00 / 2 => 5.00
        100 / 0.1 => 1000
        0 / 5 => 0
        2 / 3 => 0.6666666666666666666666666667
        -200 / 3 => -66.66666666666666666666666667
        1 / 1125899906842624 => 0.00000000000000088817841970012523233890533447265625
        -7.5 % 2 => -1.5
        Exp + 0 => 1500
        0.0000001 * 0.0000001 => 0.00000000000001
        round(2.5) => 3
        round(-2.5) => -3
        round(-0.001, 2) => 0.00
        round(Price * 1.21, 2) => 24.08
        round(5, 2) => 5.00
        round(1250, -2) => 1300
        round(4, -2) => 0
        1 / 0 =>! division by zero
        1 % 0.0 =>! division by zero
        Huge + 1 =>! more than 100 digits
        Tiny > 0 =>! more than 100 digits
        number("1e99") * 10 =>! more than 100 digits
        number("1e-9223372036854775808") =>! more than 100 digits
        round(1, 999999999) =>! more than 100 digits
        round(1, 0.5) =>! a whole number
        "#,
    );
}

#[test]
fn numeric_text_counts_as_a_number_where_that_is_unambiguous() {
    assert_table(
        r#"
        Amount * 3 => 59.70
        Amount + 1 => 20.90
        Amount + "1" => "19.901"
        Amount == 19.9 => true
        "007" == "7" => false
        "9.5" < "10" => true
        "a" < "b" => true
        1.0 == 1 => true
        [1.0, {"a": 2}] == [1, {a: 2.00}] => true
        9007199254740992 == 9007199254740993 => false
        "a" == 1 => false
        number(" 007 ") => 7
        number("-.5") => -0.5
        number("") => null
        number("1,5") =>! expected a number, but found the text "1,5"
        number("1_000") =>! expected a number
        "A" + 1 =>! text(…)
        "a" < 1 =>! expected a number
        "#,
    );
}

#[test]
fn null_passes_through_and_is_false() {
    assert_table(
        r#"
        Absent => null
        Absent.a[0].b => null
        Absent * 2 => null
        -Absent => null
        "a" + Absent => null
        Absent == null => true
        Absent == 0 => false
        [Absent < 1, Absent >= 1] => [false,false]
        [!Absent, Absent && true, Absent || true] => [true,false,true]
        Absent ?? 5 > 3 => true
        [0 ?? 1, "" ?? 1, false ?? 1] => [0,"",false]
        if Absent { 1 } => null
        [round(Absent), upper(Absent), text(Absent), datetime(Absent), first([])] => [null,null,null,null,null]
        [len(Absent), sum(Absent), json(Absent)] => [0,0,"null"]
        [contains(Absent, "a"), starts_with(Absent, ""), Absent in "abc"] => [false,false,false]
        if "N" { 1 } =>! expected true or false
        [false && 1 / 0, true || 1 / 0, 1 ?? 1 / 0] => [false,true,1]
        "#,
    );
}

#[test]
fn text_and_lists_have_their_functions() {
    assert_table(
        r#"
        [key, row.key, row["odd name"], Größe] => ["K-1","field",1,2]
        [Lines[0].n, Lines[-1].n, Lines[3]] => [1,3,null]
        if 1 > 2 { "a" } else if 2 in [1, 2.0] { 'b' } else { "c" } => "b"
        ["ell" in "hello", "n" in Lines[0], "x" in ["y"]] => [true,true,false]
        [1] + [2,] => [1,2]
        'it\'s }\n' => "it's }\n"
        upper(trim(Name)) + lower("É") => "CRÈME BRÛLÉEé"
        [len("äö"), len(Lines), text(Price)] => [2,3,"19.90"]
        replace("a-b-c", "-", "") => "abc"
        [slice("äbcd", 1, 3), slice("abcd", -2), slice("ab", 5, 1), slice([1, 2, 3], 0, -1)] => ["bc","cd","",[1,2]]
        [split("a,,b", ","), split("", ",")] => [["a","","b"],[]]
        join(["a", null, 1], "/") => "a/1"
        [slug(Name), slug("Straße & Søn 2"), slug("한국 чай")] => ["creme-brulee","strasse-son-2","한국-чай"]
        sum(pluck(Lines, "q")) => 3.5
        [find(Lines, "n", "3").q, find(Lines, "n", 4)] => [1,null]
        json({"a": [Price]}) => "{\"a\":[19.90]}"
        base64url("??>>") => "Pz8-Pg=="
        Lines.n =>! pluck
        Price.a =>! expected an object or a list
        upper(Lines) =>! upper(): expected text, but found a list
        split("a", "") =>! empty
        "#,
    );
}

#[test]
fn dates_keep_a_zone_only_if_they_had_one() {
    assert_table(
        r#"
        datetime("2031-05-06 14:05:09") => "2031-05-06T14:05:09"
        datetime("2031-05-06T14:05:09+02:00") => "2031-05-06T14:05:09+02:00"
        datetime("/Date(1751380200000)/") => "2025-07-01T14:30:00"
        datetime(1751380200.5) => "2025-07-01T14:30:00.5Z"
        datetime(At) => "2031-05-06T14:05:09.12"
        [datetime(Day), datetime(2031, 5, 6), datetime("")] => ["2031-05-06","2031-05-06",null]
        datetime("2031-05-06T00:00:00Z", "14:05") => "2031-05-06T14:05:00"
        datetime("2031-05-06", null) => "2031-05-06T00:00:00"
        datetime(2031, 5, 6, 14, 5, 9, 7) => "2031-05-06T14:05:09.000007"
        format_date("2031-05-06T23:30:00-02:00", "%d.%m.%Y %H:%M %z") => "06.05.2031 23:30 -0200"
        format_date("2031-05-06T23:30:00Z", "%F %R", "Europe/Amsterdam") => "2031-05-07 01:30"
        format_date(At, "%R%:z", "Europe/Amsterdam") => "14:05+02:00"
        datetime(2031, 2, 30) =>! no such date
        datetime("01/02/2031") =>! ISO 8601
        datetime(1751380200000) =>! milliseconds
        format_date(At, "%z") =>! need a zone
        format_date(At, "%F", "Mars") =>! a zone such as
        "#,
    );
}

#[test]
fn wrong_syntax_is_refused_with_its_help() {
    assert_table(
        r#"
        a = 1 =>! compare with `==`
        a and b =>! write `&&`
        1 < 2 < 3 =>! cannot be chained
        a.trim() =>! write `trim(value)`
        uper(a) =>! did you mean `upper`?
        round() =>! round(number[, places])
        link("a", b) =>! other routes cannot be seen
        links("a", b) =>! other routes cannot be seen
        lookup("a", b) =>! other routes cannot be seen
        "a =>! never closed
        {a: 1, a: 2} =>! twice
        1 + =>! expected a value
        "#,
    );
}

#[test]
fn only_a_lone_expression_keeps_its_type() {
    assert_eq!(compute("${Price} "), Ok(r#""19.90 ""#.into()));
    assert_eq!(compute("$5 $${a} ${Absent}${[true]}"), Ok(r#""$5 ${a} [true]""#.into()));
    assert_eq!(compute(""), Ok(r#""""#.into()));
    assert_eq!(json(&compute("${Huge}").unwrap()), json("1e999999999"));
}

#[test]
fn nesting_and_growth_are_bounded_but_long_chains_work() {
    for opener in ["(", "[", "-", "!", "len(", "if ", "{a:"] {
        assert!(compute(&format!("${{{}", opener.repeat(100_000))).unwrap_err().contains("nests more than 64"));
    }
    assert_eq!(compute(&format!("${{{}1{}}}", "(".repeat(63), ")".repeat(63))), Ok("1".into()));
    assert_eq!(compute(&format!("${{0{}}}", "+1".repeat(10_000))), Ok("10000".into()));
    let growing = format!("${{{}'a'{}}}", "replace(".repeat(9), format!(",'a','{}')", "a".repeat(500)).repeat(9));
    assert!(compute(&growing).unwrap_err().contains("more than 64 MiB"));
}

#[test]
fn an_error_does_not_quote_a_secret() {
    let secrets = json(r#"{"A": "hunter2"}"#);
    let error = Template::parse("${secrets.A * 2}").unwrap().text(&Scope::new().with("secrets", &secrets)).unwrap_err();
    assert_eq!(error.to_string(), "expected a number, but found the text (not shown)");
}

#[test]
fn a_template_tells_what_it_reads() {
    let template = Template::parse("${a.x.deep}${if b { a['y'] }}${c[d]}").unwrap();
    assert_eq!(template.reads("a"), Reads::Fields(["x".into(), "y".into()].into()));
    assert_eq!(["b", "c", "d"].map(|name| template.reads(name)), [Reads::Whole, Reads::Whole, Reads::Whole]);
    assert!(!template.reads("x").is_used());
}

#[test]
fn a_filter_in_base64_json_can_be_built_from_since() {
    let template = Template::parse(
        r#"${if since != null { base64url(json([["write_date", ">=", {"__class__": "datetime",
            "year": number(format_date(since, "%Y")), "month": number(format_date(since, "%m"))}]])) }}"#,
    )
    .unwrap();
    let encoded = template.text(&Scope::new().with("since", &"2031-05-06T14:00:00".into())).unwrap();
    let decoded = base64::engine::general_purpose::URL_SAFE.decode(encoded).unwrap();
    assert_eq!(decoded, br#"[["write_date",">=",{"__class__":"datetime","year":2031,"month":5}]]"#);
    assert!(template.value(&Scope::new()).unwrap().is_null());
}

#[test]
fn enum_name_decodes_only_whole_escapes() {
    let template = Template::parse("${enum_name(member)}").unwrap();
    for (member, name) in [
        (r#""Non_x002D_Inventory""#, r#""Non-Inventory""#),
        (r#""_x0020_""#, r#"" ""#),
        (r#""Size_x0020_xl""#, r#""Size xl""#),
        (r#""a_x0020__x00e9_b""#, r#""a éb""#),
        (r#""_x005F_x0020_""#, r#""_x0020_""#),
        (r#""tax_xml_x12_x0020""#, r#""tax_xml_x12_x0020""#),
        (r#""_xD800__x+020__xäää_""#, r#""_xD800__x+020__xäää_""#),
        ("null", "null"),
    ] {
        let row = json(&format!(r#"{{"member": {member}}}"#));
        assert_eq!(template.value(&Scope::new().with_row(&row)).unwrap(), json(name), "{member}");
    }
}
