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

fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn sync_folder(path: &Path) -> io::Result<()> {
    // Windows cannot open a folder as a file.
    if cfg!(unix) { fs::File::open(path)?.sync_all() } else { Ok(()) }
}
