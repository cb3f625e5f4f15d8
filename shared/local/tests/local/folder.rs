use std::sync::Barrier;
use std::{fs, thread};

use erpsync_core::store::{Expect, ItemKey, Revision, Write};
use erpsync_local::DataFolder;
use object_store::ObjectStoreExt;
use tempfile::tempdir;

#[test]
fn a_new_folder_is_private_and_ignored_by_git() {
    let root = tempdir().unwrap();
    let path = root.path().join("not/yet/there");
    DataFolder::open(&path).unwrap();
    assert_eq!(fs::read_to_string(path.join(".gitignore")).unwrap(), "*\n");
    #[cfg(unix)]
    assert_eq!(crate::mode_of(&path).unwrap(), 0o700);
}

#[test]
fn a_folder_that_was_there_is_not_hidden_from_git() {
    let root = tempdir().unwrap();
    DataFolder::open(root.path()).unwrap();
    assert!(!root.path().join(".gitignore").exists());
}

#[tokio::test]
async fn records_objects_and_secrets_are_there_after_reopening() {
    let root = tempdir().unwrap();
    let path = root.path().join("my data #1 100%?");
    let (key, object) = (ItemKey::new("config", "active"), "route/segment".into());
    let first = DataFolder::open(&path).unwrap();
    first.store.commit(Revision(7), &[Write::put(key.clone(), &1, Expect::Absent)]).await.unwrap();
    first.objects.put(&object, "rows".into()).await.unwrap();
    first.secrets.set("TOKEN", "value").await.unwrap();
    drop(first);

    let second = DataFolder::open(&path).unwrap();
    assert_eq!(second.store.get(&key).await.unwrap().unwrap().revision, Revision(7));
    assert_eq!(second.objects.get(&object).await.unwrap().bytes().await.unwrap(), "rows");
    assert_eq!(second.secrets.get("TOKEN").await.unwrap().unwrap(), "value");
}

#[tokio::test]
async fn deleting_the_last_object_leaves_no_empty_folders() {
    let root = tempdir().unwrap();
    let objects = DataFolder::open(root.path()).unwrap().objects;
    let object = "route/partition/segment".into();
    objects.put(&object, "rows".into()).await.unwrap();
    objects.delete(&object).await.unwrap();
    assert_eq!(fs::read_dir(root.path().join("objects")).unwrap().count(), 0);
}

#[test]
fn many_openers_may_create_one_folder_at_the_same_moment() {
    let root = tempdir().unwrap();
    for round in 0..10 {
        let (path, start) = (root.path().join(round.to_string()), Barrier::new(8));
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    start.wait();
                    DataFolder::open(&path).unwrap();
                });
            }
        });
    }
}

#[test]
fn a_file_in_place_of_the_folder_is_refused_by_its_path() {
    let root = tempdir().unwrap();
    let path = root.path().join("data");
    fs::write(&path, "notes").unwrap();
    let error = DataFolder::open(&path).err().unwrap().to_string();
    assert_eq!(error, format!("cannot open the data folder `{}`: not a directory", path.display()));
}

#[test]
fn a_store_that_is_no_database_is_refused_and_left_alone() {
    let root = tempdir().unwrap();
    let (path, content) = (root.path().join("store.db"), "some other program's file\n".repeat(40));
    fs::write(&path, &content).unwrap();
    let error = DataFolder::open(root.path()).err().unwrap().to_string();
    assert!(error.contains("store.db`: file is not a database"), "{error}");
    assert_eq!(fs::read_to_string(path).unwrap(), content);
}

#[test]
fn a_store_from_a_newer_release_is_refused() {
    let root = tempdir().unwrap();
    DataFolder::open(root.path()).unwrap();
    rusqlite::Connection::open(root.path().join("store.db")).unwrap().pragma_update(None, "user_version", 2).unwrap();
    let error = DataFolder::open(root.path()).err().unwrap().to_string();
    assert!(error.contains("store.db` has schema version 2, which needs a newer erpsync"), "{error}");
}
