//! Replacing a file all at once.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// Writes a temporary file beside `path`, syncs it and renames it.
///
/// Whatever fails, or if the process dies, `path` holds its old contents or the whole of the new.
pub fn replace(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // Through a symbolic link, it is the target that is replaced.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let old = fs::metadata(&path).ok();
    match &old {
        Some(old) if !old.is_file() => {
            return Err(io::Error::other("it exists and is not a regular file"));
        }
        None if !folder.is_dir() => {
            return Err(io::Error::new(io::ErrorKind::NotFound, "its folder does not exist"));
        }
        _ => {}
    }

    // Opened by hand to get the usual permissions; those of temporary files are private.
    let create = |name: &Path| fs::File::create_new(name);
    let mut temporary = tempfile::Builder::new().suffix(".partial").make_in(folder, create)?;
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
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("weights");
        replace(&path, |file| file.write_all(b"old")).unwrap();
        let failed = replace(&path, |file| {
            file.write_all(&[0; 100_000])?;
            assert_eq!(fs::read(&path)?, b"old");
            Err(io::ErrorKind::StorageFull.into())
        });
        assert_eq!(failed.unwrap_err().kind(), io::ErrorKind::StorageFull);
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
