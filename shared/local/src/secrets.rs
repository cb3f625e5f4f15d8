use std::env::{self, VarError};
use std::io::ErrorKind;
use std::path::PathBuf;

use async_trait::async_trait;
use erpsync_core::platform::{PlatformError, Secrets};

use crate::files::{create_private_folder, replace_private_file};

const MAX_NAME_BYTES: usize = 128;

/// Secrets from the variable `ERPSYNC_SECRET_<NAME>` or, if that is unset or empty, from one file each.
#[derive(Debug)]
pub struct FileSecrets {
    folder: PathBuf,
    read_variable: fn(&str) -> Result<String, VarError>,
}

impl FileSecrets {
    /// The folder is created when the first secret is set.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), read_variable: |name| env::var(name) }
    }

    fn path_of(&self, name: &str) -> Result<PathBuf, PlatformError> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
        if is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Ok(self.folder.join(name));
        }
        // The name is not repeated, because it may be `NAME=value` typed by mistake.
        Err(PlatformError(format!("a secret's name must be 1 to {MAX_NAME_BYTES} letters, digits, `_` or `-`")))
    }
}

#[async_trait]
impl Secrets for FileSecrets {
    async fn get(&self, name: &str) -> Result<Option<String>, PlatformError> {
        let path = self.path_of(name)?;
        let variable = format!("ERPSYNC_SECRET_{name}");
        match (self.read_variable)(&variable) {
            Ok(value) if !value.is_empty() => return Ok(Some(value)),
            Err(VarError::NotUnicode(_)) => return Err(PlatformError(format!("the variable {variable} is not UTF-8"))),
            Ok(_) | Err(VarError::NotPresent) => {}
        }
        match tokio::fs::read_to_string(&path).await {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(PlatformError(format!("cannot read the secret in `{}`: {error}", path.display()))),
        }
    }

    async fn set(&self, name: &str, value: &str) -> Result<(), PlatformError> {
        let (folder, path, value) = (self.folder.clone(), self.path_of(name)?, value.to_owned());
        let write = move || {
            create_private_folder(&folder)
                .and_then(|_| replace_private_file(&path, value.as_bytes()))
                .map_err(|error| PlatformError(format!("cannot write the secret to `{}`: {error}", path.display())))
        };
        tokio::task::spawn_blocking(write).await.map_err(|error| PlatformError(error.to_string()))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_variable_wins_over_the_file_unless_it_is_empty() {
        let folder = tempfile::tempdir().unwrap();
        let read_variable = |name: &str| match name {
            "ERPSYNC_SECRET_SET" => Ok("from the variable".to_owned()),
            "ERPSYNC_SECRET_EMPTY" => Ok(String::new()),
            _ => Err(VarError::NotPresent),
        };
        let secrets = FileSecrets { folder: folder.path().into(), read_variable };
        for (name, expected) in [("SET", "from the variable"), ("EMPTY", "from the file"), ("UNSET", "from the file")] {
            secrets.set(name, "from the file").await.unwrap();
            assert_eq!(secrets.get(name).await.unwrap().unwrap(), expected);
        }
    }
}
