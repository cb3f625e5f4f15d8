use std::fs;

use erpsync_core::platform::Secrets;
use erpsync_local::FileSecrets;
use tempfile::tempdir;

#[tokio::test]
async fn a_secret_is_replaced_whole_in_one_private_file() {
    let root = tempdir().unwrap();
    let folder = root.path().join("secrets");
    let secrets = FileSecrets::new(&folder);
    assert_eq!(secrets.get("TOKEN").await.unwrap(), None);
    secrets.set("TOKEN", "a rather long first value").await.unwrap();
    secrets.set("TOKEN", " zwölf\n").await.unwrap();
    assert_eq!(secrets.get("TOKEN").await.unwrap().unwrap(), " zwölf\n");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    #[cfg(unix)]
    assert_eq!([folder.join("TOKEN"), folder].map(|path| crate::mode_of(&path).unwrap()), [0o600, 0o700]);
}

#[tokio::test]
async fn a_name_that_is_no_plain_word_is_refused_without_being_repeated() {
    let root = tempdir().unwrap();
    let secrets = FileSecrets::new(root.path().join("secrets"));
    for name in ["", "..", "../outside", "TOKEN=hunter2", &"n".repeat(129)] {
        let error = secrets.set(name, "value").await.unwrap_err().to_string();
        assert_eq!(error, "a secret's name must be 1 to 128 letters, digits, `_` or `-`");
        assert_eq!(secrets.get(name).await.unwrap_err().to_string(), error);
    }
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
}
