//! Replacing a file all at once.

use std::fs;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

pub type Writer<'a> = BufWriter<&'a mut fs::File>;

/// Where `path` leads through symbolic links, whether a file is there yet or not.
fn target(path: &Path) -> io::Result<PathBuf> {
    /// Linux's limit.
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(link) = fs::read_link(&path) else { return Ok(path) };
        path = path.parent().unwrap_or(Path::new("")).join(link);
    }
    Err(io::Error::other("its symbolic links go round in a circle"))
}

/// Writes a temporary file beside `path`, syncs it and renames it.
///
/// Whatever fails, or if the process dies, `path` holds its old contents or the whole of the new.
pub fn replace(
    path: &Path,
    contents: impl FnOnce(&mut Writer<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let path = target(path)?;
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let old = fs::metadata(&path).ok();
    match &old {
        Some(old) if !old.is_file() => {
            return Err(io::Error::other("it exists and is not a regular file"));
        }
        // A rename asks only the folder's permission.
        Some(old) if old.permissions().readonly() => {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
        }
        Some(_) => drop(fs::File::options().write(true).open(&path)?),
        None if !folder.is_dir() => {
            return Err(io::Error::new(io::ErrorKind::NotFound, "its folder does not exist"));
        }
        None => {}
    }

    // Opened by hand to get the usual permissions; those of temporary files are private.
    let create = |name: &Path| fs::File::create_new(name);
    // What a killed process leaves is in plain sight, and says whose it is. A name has at most 255 bytes.
    let name: String = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .chars()
        .take(56)
        .chain(['.'])
        .collect();
    let mut temporary =
        tempfile::Builder::new().prefix(&name).suffix(".partial").make_in(folder, create)?;
    if let Some(old) = old {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    let mut writer = BufWriter::new(temporary.as_file_mut());
    contents(&mut writer)?;
    writer.into_inner()?.sync_all()?;
    temporary.persist(&path)?;
    // Makes the rename itself durable, on the systems that can sync a folder.
    let _ = fs::File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("weights");
        replace(&path, |file| file.write_all(b"old")).unwrap();
        let failed = replace(&path, |file| {
            file.write_all(&[0; 100_000])?;
            assert_eq!(fs::read(&path)?, b"old");
            for entry in fs::read_dir(folder.path())? {
                assert!(entry?.file_name().to_string_lossy().starts_with("weights"));
            }
            Err(io::ErrorKind::StorageFull.into())
        });
        assert_eq!(failed.unwrap_err().kind(), io::ErrorKind::StorageFull);
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
