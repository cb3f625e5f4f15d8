//! Files and folders that only their owner can read, and that outlast a power cut.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// Tells whether this call created the folder. One that exists keeps its permissions.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<bool> {
    let parent = parent_of(path);
    fs::create_dir_all(parent)?;
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    match builder.create(path) {
        Ok(()) => sync_folder(parent).map(|()| true),
        Err(_) if path.is_dir() => Ok(false),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(io::ErrorKind::NotADirectory.into()),
        Err(error) => Err(error),
    }
}

/// Readers see the old content or the new, never a part. The file gets mode 0600.
pub(crate) fn replace_private_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = parent_of(path);
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_folder(folder)
}

/// Creates the file empty, with mode 0600, unless it is there.
pub(crate) fn create_private_file(path: &Path) -> io::Result<()> {
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Whether anyone but its owner has access to it.
pub(crate) fn is_exposed(path: &Path) -> bool {
    private_permissions(path).is_some()
}

/// Removes everyone else's access. A file that has vanished, or belongs to another user, is left alone.
pub(crate) fn make_private(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{NotFound, PermissionDenied};
    match private_permissions(path).map_or(Ok(()), |permissions| fs::set_permissions(path, permissions)) {
        Err(error) if matches!(error.kind(), NotFound | PermissionDenied) => Ok(()),
        other => other,
    }
}

/// [`make_private`] for a folder and all in it. Links within it are not followed.
pub(crate) fn make_all_private(path: &Path) -> io::Result<()> {
    make_private(path)?;
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            make_all_private(&entry.path())?;
        }
    }
    Ok(())
}

/// `None` if it is private already.
#[cfg(unix)]
fn private_permissions(path: &Path) -> Option<fs::Permissions> {
    use std::os::unix::fs::PermissionsExt;
    let mode = fs::metadata(path).ok()?.permissions().mode();
    (mode & 0o077 != 0).then(|| fs::Permissions::from_mode(mode & !0o077))
}

#[cfg(not(unix))]
fn private_permissions(_: &Path) -> Option<fs::Permissions> {
    None
}

fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn sync_folder(path: &Path) -> io::Result<()> {
    // Windows cannot open a folder as a file.
    if cfg!(unix) { fs::File::open(path)?.sync_all() } else { Ok(()) }
}
