use super::server::{PASSWORD, Postgres};
use crate::support::{Ended, Project};

fn config(connection: &str, route: &str) -> String {
    format!(
        "version: 1\nconnections:\n  reports: {{type: postgres, {connection}}}\n  shop: {{type: rest, url: 'https://shop.example.com'}}\n\
         routes:\n  items: {{source: {{push: true, key: Code}}, {route}}}\n"
    )
}

fn check(project: &Project, connection: &str) -> Ended {
    let config = config(connection, "target: {connection: reports, table: items}");
    let ended = project.check_connecting(config.replace("  shop:", "  # shop:"));
    assert!(!ended.to_string().contains(PASSWORD), "{ended}");
    ended
}

#[track_caller]
fn assert_refused(ended: Ended, cause: &str) {
    assert!(ended.status == Some(1) && ended.to_string().contains(cause), "no `{cause}`: {ended}");
}

#[test]
fn tls_is_used_and_checked_where_it_is_asked_for() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let database = Postgres::with_files(&[
        ("server.crt", identity.cert.pem()),
        ("server.key", identity.signing_key.serialize_pem()),
    ]);
    let project = Project::empty();
    project.write("ca.pem", identity.cert.pem());
    project.set_secret("PASSWORD", PASSWORD);
    let url = database.url().replace(PASSWORD, "${secrets.PASSWORD}");

    assert_refused(check(&project, &format!("url: '{url}?sslmode=verify-full'")), "`tls.ca_file`");
    assert_refused(
        check(&project, &format!("url: '{url}', tls: {{fingerprint: '{}'}}", "a".repeat(64))),
        "its fingerprint is",
    );
    check(&project, &format!("url: '{url}'")).exits(0);
    check(&project, &format!("url: '{url}', tls: {{ca_file: ca.pem}}")).exits(0);

    database.sql(
        "CREATE TABLE items (_partition text, _key text,
           encrypted boolean); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           SELECT ssl INTO new.encrypted FROM pg_stat_ssl WHERE pid = pg_backend_pid(); RETURN new; END $$;
         CREATE TRIGGER note BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION note()",
    );
    project.call(&["apply", "--activate"]).exits(0);
    project.call_with_input(&["push", "items"], r#"{"Code": "A"}"#).exits(0);
    project.call(&["run", "items"]).exits(0);
    assert_eq!(database.sql("SELECT _key, encrypted FROM items"), "A|t");
}

#[test]
fn check_says_what_is_wrong_with_the_login_or_the_rights() {
    const ODD: &str = "p@ss/w:rd?%20#ü &x";
    let (database, project) = (Postgres::start(), Project::empty());
    database.sql(&format!("CREATE ROLE loader LOGIN PASSWORD '{ODD}'; REVOKE CREATE ON SCHEMA public FROM PUBLIC"));
    let url = database.url().replace(&format!("erpsync:{PASSWORD}"), "loader:${secrets.PASSWORD}");
    let connection = format!("url: '{url}'");

    project.set_secret("PASSWORD", PASSWORD);
    assert_refused(check(&project, &connection), "password authentication failed");
    project.set_secret("PASSWORD", ODD);
    assert_refused(check(&project, &connection), "may not create tables in schema \"public\"");
    assert_refused(check(&project, &format!("url: '{url}?sslmode=require'")), "does not support TLS");
    database.sql("GRANT CREATE ON SCHEMA public TO loader");
    check(&project, &connection).exits(0);
    assert_eq!(database.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), "0");
}

#[test]
fn a_wrong_configuration_is_refused_with_its_fix() {
    const URL: &str = "url: 'postgres://u:hunter2@localhost/reports'";
    let project = Project::empty();
    for (connection, route, message) in [
        (
            "url: 'u:hunter2@localhost'",
            "target: {connection: reports, table: a}",
            "not the URL of a PostgreSQL database",
        ),
        (
            &format!("{URL}, partitions: [a]"),
            "target: {connection: reports, table: a}",
            "one table holds all partitions",
        ),
        (URL, "target: {connection: reports}", "needs `table`"),
        (URL, "target: {connection: reports, table: a.b.c}", "cannot be the name of a table"),
        (URL, "target: {connection: reports, table: a, columns: {A: 'text; drop'}}", "not a column's type"),
        (URL, "target: {connection: reports, table: a, partition_column: _key}", "cannot be the name of a column"),
        (URL, "target: {connection: reports, table: a, upsert: PUT /a}", "not a key of a postgres target"),
        (URL, "target: {connection: shop, table: a}", "name a postgres connection"),
        (URL, "skip: '${A > 1}', target: {connection: reports, table: a}", "`source.filter`"),
        (URL, "map: {a: \"${lookup('items', A)}\"}, target: {connection: reports, table: a}", "join the tables in SQL"),
        (
            URL,
            "target: &t {connection: reports, table: a}}\n  more: {source: {push: true, key: A}, target: *t",
            "a table of its own",
        ),
        (
            URL,
            "target: {connection: reports, table: a}}\n  more: {source: {push: true, key: A}, \
             target: {connection: reports, table: public.a}",
            "name two different schemas",
        ),
        (URL, "}\n  more: {source: {connection: reports, key: A}", "can only be a target"),
    ] {
        let ended = project.check_file(config(connection, route)).exits(2).tells(&[message]);
        assert!(!ended.to_string().contains("hunter2"), "{ended}");
    }
}

#[test]
fn two_connections_to_one_database_cannot_share_a_table() {
    let project = Project::empty();
    for (first, second, status) in [
        ("postgres://a:${secrets.A}@db/reports", "postgresql://b:${secrets.B}@db/reports?sslmode=require", 2),
        ("postgres://db/reports", "postgres://a@db/reports", 2),
        ("${secrets.A}", "${secrets.A}", 2),
        ("${secrets.A}", "${secrets.B}", 0),
        ("postgres://a@db/reports", "postgres://a@db/archive", 0),
        ("postgres://a@db/reports", "postgres://a@db:5433/reports", 0),
        ("postgres:///reports?host=/one", "postgres:///reports?host=/two", 0),
    ] {
        let route =
            |name| format!("{name}: {{source: {{push: true, key: A}}, target: {{connection: {name}, table: a}}}}");
        let connections = format!("one: {{type: postgres, url: '{first}'}}, two: {{type: postgres, url: '{second}'}}");
        let routes = ["one", "two"].map(route).join(", ");
        let ended = project
            .check_file(format!("version: 1\nconnections: {{{connections}}}\nroutes: {{{routes}}}\n"))
            .exits(status);
        assert_eq!(ended.stderr.contains("route `one` writes a table of this name too"), status == 2, "{ended}");
    }
}

#[test]
fn a_database_on_another_host_needs_checked_tls_unless_the_configuration_says_otherwise() {
    let identity = rcgen::generate_simple_self_signed(["db.example.com".to_owned()]).unwrap();
    let files = [("server.crt", identity.cert.pem()), ("server.key", identity.signing_key.serialize_pem())];
    let mut project = Project::empty();
    project.write("ca.pem", identity.cert.pem());
    for (database, refusal, setting) in [
        (Postgres::start(), "`?sslmode=disable`", "&sslmode=disable'"),
        (Postgres::with_files(&files), "`tls.ca_file`", "', tls: {ca_file: ca.pem}"),
    ] {
        // With `hostaddr`, the name is not looked up.
        let url = format!("{}?hostaddr=127.0.0.1", database.url().replace("127.0.0.1", "db.example.com"));
        project.set_variable("ERPSYNC_SECRET_URL", &url);
        assert_refused(check(&project, &format!("url: '{url}'")), refusal);
        assert_refused(check(&project, "url: '${secrets.URL}'"), refusal);
        check(&project, &format!("url: '{url}{setting}")).exits(0);
        check(&project, &format!("url: '{url}&sslmode=prefer'")).exits(0).tells(&["may travel unencrypted"]);
    }
}

#[test]
fn a_table_that_secrets_hide_from_check_is_still_written_by_one_route_only() {
    let (database, mut project) = (Postgres::start(), Project::empty());
    project.set_variable("ERPSYNC_SECRET_one", database.url());
    project.set_variable("ERPSYNC_SECRET_two", &format!("{}?application_name=two", database.url()));
    let config = |names: &[&str]| {
        let each = |text: &str| names.iter().map(|name| text.replace('N', name)).collect::<String>();
        let connections = each("  N: {type: postgres, url: '${secrets.N}'}\n");
        let routes = each("  N: {source: {push: true, key: id}, target: {connection: N, table: items}}\n");
        format!("version: 1\nconnections:\n{connections}routes:\n{routes}")
    };
    project.activate(&config(&["one", "two"]));
    assert_refused(project.call(&["check", "--connect"]), "route `one` writes table `items` of this database too");

    // Another name for the host leaves only the database to tell.
    project.set_variable("ERPSYNC_SECRET_two", &database.url().replace("127.0.0.1", "localhost"));
    for name in ["one", "two"] {
        project.call_with_input(&["push", name], &format!(r#"{{"id": "{name}"}}"#)).exits(0);
    }
    project.call(&["run", "one"]).exits(0);
    for call in [&["run", "two"][..], &["run", "two", "--resend"]] {
        assert_refused(project.call(call), "route `one` writes table `items` of this database too");
    }
    assert_eq!(database.sql("SELECT id FROM items"), "one");

    project.activate(&config(&["two"]));
    project.call(&["run", "two"]).exits(0);
    assert_eq!(database.sql("SELECT id FROM items"), "two");
}
