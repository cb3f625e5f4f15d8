//! Logins, and answers that are no `$metadata`.

use erpsync_sandbox::{Auth, Fault, TimestampStyle};
use serde_json::json;

use super::{erp_with_items, first_run, is_untouched, written};
use crate::support::Project;

const SECRET: &str = "s3cr3t-of-the-erp";

#[test]
fn each_login_takes_its_secret_from_the_store_or_a_variable_and_shows_it_nowhere() {
    let (erp, _) = erp_with_items(TimestampStyle::Zoned);
    let (url, token_url) = (format!("{}/nl/odata/v4", erp.url()), erp.token_url());
    let logins: [(Auth, &[&str], &str); 4] = [
        (Auth::basic("ACME\\sync", SECRET), &["--username", "ACME\\sync"], "ERP_PASSWORD"),
        (Auth::bearer(SECRET), &["--bearer"], "ERP_TOKEN"),
        (Auth::header("X-Key", SECRET), &["--header", "X-Key"], "ERP_KEY"),
        (Auth::oauth2("007", SECRET), &["--client-id", "007", "--token-url", &token_url], "ERP_CLIENT_SECRET"),
    ];
    for (auth, flags, name) in logins {
        erp.set_auth(auth);
        let (mut project, call) = (Project::empty(), [&["init", "--from", &url], flags].concat());
        project.call(&call[..3]).exits(1).tells(&["401", "--username, --bearer"]);
        project.call(&call).exits(1).tells(&[&format!("erpsync secret set {name}")]);
        assert!(is_untouched(&project));

        project.set_secret(name, "wrong-value");
        let refused = project.call(&call).exits(1).tells(&["401"]);
        assert!(!refused.to_string().contains("wrong-value"), "{refused}");
        project.set_variable(&format!("ERPSYNC_SECRET_{name}"), SECRET);
        let ended = project.call(&call).exits(0).prints(&[name]);
        assert!(!format!("{ended}{}", written(&project)).contains(SECRET));
        assert_eq!(first_run(&project)["totals"]["inserted"], 3);
    }
}

#[test]
fn a_credential_among_the_arguments_is_refused_unsent_and_not_repeated() {
    let ((erp, _), mut project) = (erp_with_items(TimestampStyle::Zoned), Project::empty());
    let url = format!("{}/nl/odata/v4", erp.url());
    let with_user = |password: &str| url.replace("http://", &format!("http://sync:{password}@"));
    let calls: [(&[&str], &str); 6] = [
        (&[&with_user(SECRET)], "--username"),
        (&[&with_user(&format!("a/#{SECRET}"))], "--username"),
        (&[&with_user(&format!("a?{SECRET}"))], "--username"),
        (&[&with_user(SECRET).replace("http://", "")], "--username"),
        (&[&format!("{url}?api_key={SECRET}")], "api_key=${secrets.ERP_KEY}"),
        (&[&url, "--username", &format!("sync:{SECRET}")], "ERP_PASSWORD"),
    ];
    for (rest, told) in calls {
        let ended = project.call(&[&["init", "--json", "--from"], rest].concat()).exits(2).tells(&[told]);
        assert!(!ended.stdout.contains(SECRET) && !ended.stderr.contains(SECRET), "{ended}");
    }
    assert!(erp.log().is_empty() && is_untouched(&project));

    project.set_variable("ERPSYNC_SECRET_ERP_KEY", SECRET);
    let report = project.json(&["init", "--from", &format!("{url}?api_key=${{secrets.ERP_KEY}}")]);
    assert_eq!(report["secrets"], json!(["ERP_KEY"]));
    assert_eq!(erp.log()[0].request.param("api_key"), Some(SECRET));
    assert!(!written(&project).contains(SECRET));
}

#[test]
fn an_answer_that_is_no_metadata_is_named_and_writes_nothing() {
    let ((erp, _), project) = (erp_with_items(TimestampStyle::Zoned), Project::empty());
    let url = format!("{}/nl/odata/v4", erp.url());
    project.call(&["init", "--from", &format!("{url}/Items")]).exits(1).tells(&["the service's root"]);
    let answers = [
        (Fault::status(404), ["404", "the service's root"]),
        (Fault::status(403), ["403", "wants a login"]),
        (Fault::html(), ["an HTML page", "save `$metadata` from a browser"]),
        (Fault::reply(200, &[], r#"{"$Version": "4.01"}"#), ["it is JSON", "$metadata"]),
        (Fault::reply(200, &[], r#"<edmx:Edmx Version="4.0"><edmx:Data"#), ["cut off", "$metadata"]),
    ];
    for (answer, told) in answers {
        erp.when(|_| true).once().then(answer);
        project.call(&["init", "--from", &url]).exits(1).tells(&told);
    }
    assert!(is_untouched(&project));
}

#[test]
fn a_self_signed_certificate_is_trusted_only_as_told() {
    let ((erp, _), project) = (erp_with_items(TimestampStyle::Zoned), Project::empty());
    let tls = erp.serve_tls("127.0.0.1").unwrap();
    let url = format!("{}/nl/odata/v4", tls.url);
    project.call(&["init", "--from", &url]).exits(1).tells(&["--ca-file or --fingerprint"]);
    project.write("ca.pem", &tls.certificate_pem);
    std::fs::create_dir(project.path("sync")).unwrap();
    for (file, flag, value) in [
        ("a.yaml", "--fingerprint", &*tls.fingerprint),
        ("b.yaml", "--ca-file", "ca.pem"),
        ("sync/c.yaml", "--ca-file", "ca.pem"),
    ] {
        project.call(&["init", file, "--from", &url, flag, value]).exits(0);
        project.call(&["check", file, "--connect"]).exits(0);
    }
}
