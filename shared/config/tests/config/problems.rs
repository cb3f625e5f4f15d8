use erpsync_config::{MAX_FILE_BYTES, Problem};

use crate::files::FULL;
use crate::support::{assert_changes, check, errors, warnings};

fn assert_table(table: &str, problems_of: fn(&str) -> Vec<Problem>) {
    assert_changes(FULL, table, problems_of);
}

#[test]
fn a_wrong_file_or_connection_gets_one_error_with_its_line_and_help() {
    assert_table(
        r#"
        version: 1 | version: 2 | 1 | version: 1
        version: 1 | version: 1\npublic_url: x | 2 | https address
        \n    timeout | \n\ttimeout | 15 | tab
        "${secrets.SHOP}" | ${secrets.SHOP} | 14 | in quotes
        ${payload.code} | ${json({"a": key})} | 29 | in quotes
        timeout: 90s | timeout: 90s\n    timeout: 1s | 16 | first is on line 15
        timeout: 90s | timeout: 90 | 15 | a unit
        timeout: 90s | timeout: | 15 | missing
        timeout: 90s | enabled: maybe | 15 | `true` or `false`
        url: https | ulr: https | 5 | did you mean `url`?
        type: odata | type: odat | 4 | did you mean `odata`?
        https://erp | ftp://erp | 5 | not an http
        https://erp | https://a:b@erp | 5 | user name
        ${partition} | ${partiton} | 5 | did you mean `partition`?
        [007, 1.50] | all | 6 | list them
        [007, 1.50] | [007, "007"] | 6 | twice
        [007, 1.50] | nl, be | 6 | write a list
        [007, 1.50] | [007, "a\u0007"] | 6 | control
        secrets.ERP | secrets | 7 | secrets.NAME
        concurrency: 4 | concurrency: 0 | 8 | from 1 to 1024
        europe/amsterdam | Europe/Amsterdm | 9 | `Europe/Amsterdam`
        ca.pem | none.pem | 10 | no such file
        ca.pem | key.pem | 10 | private key
        ca.pem | ca.der | 10 | no certificate
        ca.pem | ca.pem, insecure: true | 10 | only one
        X-Api-Key | X Api | 14 | name of a header
        "#,
        errors,
    );
}

#[test]
fn what_comes_along_with_copied_text_is_named_at_its_place() {
    for (text, place, part) in [
        ("version:\u{a0}1\n\n# systems\nconnections:\n", (1, 9), "no-break"),
        ("connections:\n  erp:\n    type: rest\n    url:\u{202f}x\n    timeout: 1s\n", (4, 9), "no-break"),
        ("```yaml\nversion: 1\n```\n", (1, 1), "code fence"),
        ("a: b\u{a0}c\nd: e: f\n", (2, 5), "not valid YAML"),
    ] {
        let problem = &errors(text)[0];
        assert_eq!((problem.line, problem.column), place, "{}", problem.rendered);
        assert!(problem.message.contains(part), "{}", problem.rendered);
    }
}

#[test]
fn a_wrong_route_gets_one_error_with_its_line_and_help() {
    assert_table(
        r#"
        prices: | pri/ces: | 32 | name of a route
        priority: 5 | keep: 5 | 33 | {versions: 10, days: 7}
        priority: 5 | keep: {versions: 0} | 33 | from 1 to 1000000
        priority: 5 | keep: {days: 7d} | 33 | from 0 to 36500
        priority: 5 | keep: {day: 1} | 33 | did you mean `days`?
        connection: erp | connection: epr | 18 | did you mean `erp`?
        entity: Items, | | 18 | needs `entity`
        ${ModifiedAt} | ${a ?? b} | 18 | plain field
        max_deletes: 0.5% | max_deletes: 20 | 34 | percentage
        max_deletes: 0.5% | ignore: List | 34 | key field
        max_deletes: 0.5% | rows: value | 34 | takes no `rows`
        active: true | active: ${secrets.A} | 23 | only in a connection
        active: true | active: ${link("a", b)} | 23 | no route `a`
        ${payload.code} | ${response.id} | 30 | not known until
        ${payload.code} | sku | 29 | same id
        /products/${id} | /products/${sku} | 30 | `payload.sku`
        PUT /products | PUT https://x/products | 30 | what follows
        upsert: PUT /products/${id} | | 28 | `upsert` or `create`
        create_only: price | create_only: prize | 31 | did you mean `price`?
        create_only: price | update: PUT /a | 31 | takes no `update`
        approach: incremental | approach: trikle | 40 | did you mean `trickle`?
        approach: incremental | filter: a | 40 | takes no `filter`
        changed: ${datetime(updated ?? created)} | | 40 | needs `changed`
        ${since} | ${snice} | 42 | did you mean `since`?
        ${!response.error} | response.ok | 42 | not a condition
        /orders/${key} | /orders/1 | 43 | never reads `key`
        type: page | type: cursor | 44 | needs `path`
        partition: "007" | | 46 | needs `partition`
        partition: "007" | partition: ${partition} | 47 | `default` would go to `default`
        ${item.sku} | ${line.sku} | 50 | `line` is not known
        $map | $mpa: 1, $map | 50 | did you mean `$map`?
        /Orders(${id}) | /Orders | 51 | which record
        "#,
        errors,
    );
    let composite = FULL.replace("key: id", "key: [a, b]").replace("type: page", "type: key");
    assert!(errors(&composite)[0].message.contains("single key field"));
}

#[test]
fn a_delete_must_name_the_record_as_the_upsert_does() {
    let by_key = "delete: DELETE /p/${id}";
    for (upsert, rest, is_refused) in [
        ("PUT /p/${payload.code}", by_key, true),
        ("{request: PUT /p, query: {code: '${payload.code}'}}", by_key, true),
        ("PUT /p/${payload.code}", "delete: DELETE /p/${payload.code}", false),
        ("PUT /p/${payload.code}", "delete: DELETE /p/${id}\n      id: ${payload.code}", false),
        ("PUT /p/${payload.code}/${id}", by_key, false),
        ("PUT /p/${payload.code}/${key}", by_key, false),
    ] {
        let text = FULL.replace("id: ${payload.code}", rest).replace("PUT /products/${id}", upsert);
        let found: Vec<_> =
            errors(&text).iter().map(|error| (error.line, error.help.contains("`id: ${payload.code}`"))).collect();
        assert_eq!(found, Vec::from_iter(is_refused.then_some((29, true))), "{upsert}, {rest}");
    }
}

#[test]
fn what_is_risky_gets_a_warning() {
    assert_table(
        r#"
        127.0.0.1 | shop.example.com | 13 | plain http
        {ca_file: ca.pem} | insecure | 10 | not checked
        ${secrets.ERP} | abc | 7 | credential
        ${secrets.SHOP} | abc | 14 | credential
        ${since} | x | 39 | never reads `since`
        find: GET /Orders?ref=${key}\n      rows: d.results | | 49 | cannot be looked up
        timeout: 90s | partitions: [a] \n  spare: {type: rest, url: "https://x/?token=abc"} | 16 | credential
        "#,
        warnings,
    );
    let alike = check(&FULL.replace("/${partition}", "")).unwrap().warnings;
    assert_eq!(alike.iter().map(|warning| warning.line).collect::<Vec<_>>(), [18, 46]);
}

#[test]
fn all_problems_are_rendered_in_the_order_of_the_file() {
    let problems =
        errors(&FULL.replace("connection: shop\n      id", "connection: shpo\n      id").replace("90s", "x"));
    assert_eq!(problems.iter().map(|problem| problem.line).collect::<Vec<_>>(), [15, 28]);
    let rendered = "erpsync.yaml:28:19: there is no connection `shpo`
  28 |       connection: shpo
     |                   ^
  help: did you mean `shop`?";
    assert_eq!(problems[1].rendered, rendered);
}

#[test]
fn no_problem_shows_a_credential() {
    for lines in [
        "auth: {type: bearer, token: hunter2}",
        "auth: {type: bearer, tokn: hunter2}",
        "auth: {type: bearer, token:hunter2}",
        "auth: {type: bearer, token: a,hunter2}",
        "auth: {type: bearer, token: 'a${hunter2}'}",
        "auth: {type: bearer, token: *hunter2}",
        "auth: {type: bearer, token: !hunter2}",
        "auth: {type: header, name: 'a b', value: hunter2}",
        "auth: Bearer hunter2",
        "auth:\n      type: header\n      name: a\n      value: hunter2: x",
        "auth:\n      type: header\n      name: a\n\tvalue: hunter2",
        "auth:\n      type: bearer\n      token: |\n        hunter2",
        "auth:\n      type: bearer\n      token: \"hunter2",
        "headers:\n      X-Odd: hunter2\n      X-Odd: hunter2",
        "headers: {Authorization: Bearer hunter2}",
        "pasword: hunter2",
        "webhook: hunter2",
        "webhook: {scheme: hmac, secret: hunter2}",
        "webhook: {scheme: hmac, key: hunter2}",
        "webhook: {secret: hunter2, scheme: md5}",
        "webhook: {scheme: hmac, secret: 'a${hunter2}'}",
        "webhook: {scheme: hmac, secret: a,hunter2}",
        "webhook:\n      scheme: hmac\n      secret: |\n        hunter2",
        "url: https://me:hunter2@erp.example.com",
        "url: https://erp.example.com?api_key=hunter2",
    ] {
        let url = if lines.starts_with("url") { "" } else { "url: https://erp.example.com" };
        let text = format!("version: 1\nconnections:\n  erp:\n    type: rest\n    {url}\n    {lines}\n");
        let problems = check(&text).map_or_else(|problems| problems, |checked| checked.warnings);
        assert!(!problems.is_empty() && !format!("{problems:?}").contains("hunter2"), "{lines}: {problems:?}");
    }
}

#[test]
fn files_beyond_the_limits_are_refused() {
    let bomb: String = (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let tower: String = (1..99).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    for (text, part) in [
        (format!("a0: &a0 x\n{bomb}"), "aliases written out"),
        (format!("a0: &a0 x\n{tower}"), "nests more than 64"),
        ("- ".repeat(100_000), "nests more than 64"),
        ("[".repeat(100_000), "nests more than 64"),
        ("a: &a [*a]".into(), "inside what it names"),
        ("#".repeat(MAX_FILE_BYTES + 1), "the limit is"),
        ("# nothing\n".into(), "empty"),
        (format!("{FULL}---\na: 1"), "second document"),
    ] {
        let problems = errors(&text);
        assert!(problems[0].message.contains(part), "{part}: {}", problems[0].message);
    }
    assert_eq!(errors(&(0..500).map(|n| format!("k{n}: 1\n")).collect::<String>()).len(), 101);
}

#[test]
fn a_credential_written_in_a_systems_own_settings_is_known_as_one() {
    let text = "version: 1\nconnections: {erp: {type: rest, url: 'https://erp.example.com'}}";
    let mut connection = crate::check(text).unwrap().config.connections["erp"].clone();
    let own = [("api_key", "opensesame"), ("other", "k3v9x2m7"), ("token", "${secrets.ERP}"), ("warehouse", "Hamburg")];
    connection.settings = own.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    assert_eq!(erpsync_config::written_in_connection(&connection), ["opensesame", "k3v9x2m7"]);
}
