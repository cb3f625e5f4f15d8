//! erpsync's files are private, also in a folder that others may read.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::{ODATA, Scene, Serving, item};

fn all_within(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.expect("an entry").path());
    paths.flat_map(|path| [all_within(&path), vec![path]].concat()).collect()
}

fn exposed_in(folder: &Path) -> Vec<PathBuf> {
    let is_exposed = |path: &PathBuf| fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o077 != 0);
    all_within(folder).into_iter().filter(is_exposed).collect()
}

fn expose(path: &Path) {
    fs::set_permissions(path, Permissions::from_mode(0o755)).expect("the mode is set");
}

#[test]
fn files_in_a_folder_that_was_there_are_private() {
    let scene = Scene::new(ODATA);
    let folder = scene.path(".erpsync");
    fs::remove_dir_all(&folder).unwrap();
    fs::create_dir(&folder).unwrap();
    expose(&folder);
    scene.activate(&scene.config(ODATA));
    assert_eq!(exposed_in(&folder), [] as [PathBuf; 0]);

    // While it runs, SQLite's WAL and index are there too.
    let _serving = Serving::start(&scene);
    scene.set_secret("KEY", "value");
    scene.load(2);
    let names = format!("{:?}", all_within(&folder));
    assert!(["store.db-wal", "store.db-shm", ".parquet", "KEY"].iter().all(|name| names.contains(name)), "{names}");
    assert_eq!(exposed_in(&folder), [] as [PathBuf; 0]);
}

#[test]
fn files_that_were_left_readable_become_private_and_no_others() {
    let scene = Scene::new(ODATA);
    scene.set_secret("KEY", "value");
    scene.load(2);
    let (folder, _serving) = (scene.path(".erpsync"), Serving::start(&scene));
    fs::rename(folder.join(".gitignore"), folder.join("notes.txt")).unwrap();
    all_within(&folder).iter().for_each(|path| expose(path));

    scene.items.put(item(2));
    scene.catch_up();
    assert_eq!(exposed_in(&folder), [folder.join("notes.txt")]);
}
