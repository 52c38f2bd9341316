//! A model's files, from a folder or from the Hugging Face Hub, and the options that choose.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::Result;

/// What the examples take on their command lines.
pub struct Options {
    /// `--model FOLDER`
    folder: Option<PathBuf>,
    /// `--save FILE`
    pub save: Option<PathBuf>,
    pub words: Vec<String>,
}

impl Options {
    pub fn parse(usage: &str) -> Result<Self> {
        let (mut options, mut arguments) =
            (Self { folder: None, save: None, words: Vec::new() }, env::args_os().skip(1));
        let misuse = || format!("the arguments are [--model FOLDER] [--save FILE] {usage}");
        while let Some(argument) = arguments.next() {
            match argument.into_string().map_err(|text| format!("{text:?} is not UTF-8"))? {
                flag if flag == "--model" => {
                    options.folder = Some(arguments.next().ok_or_else(misuse)?.into())
                }
                flag if flag == "--save" => {
                    options.save = Some(arguments.next().ok_or_else(misuse)?.into())
                }
                flag if flag.starts_with("--") => return Err(misuse().into()),
                word => options.words.push(word),
            }
        }
        Ok(options)
    }

    /// The file `name` in the chosen folder or, if there is none, in the hub's `repository`.
    pub fn file(&self, repository: &str, name: &str) -> Result<PathBuf> {
        self.folder
            .as_ref()
            .map_or_else(|| download(repository, name), |folder| Ok(folder.join(name)))
    }
}

/// Fetches a file with `curl` into the user's cache, unless it is there. `HF_ENDPOINT` chooses a mirror.
pub fn download(repository: &str, name: &str) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = cache.unwrap_or_else(env::temp_dir).join("shapewise/hub").join(repository);
    let (path, partial) =
        (folder.join(name), folder.join(format!("{name}.{}.partial", std::process::id())));
    if !path.exists() {
        let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
        let url = format!("{}/{repository}/resolve/main/{name}", hub.trim_end_matches('/'));
        eprintln!("downloading {url}");
        if let Err(error) = fetch(&url, &partial) {
            let _ = std::fs::remove_file(&partial);
            return Err(format!(
                "cannot download {url}: {error}; put {name} in a folder, and pass that as --model"
            )
            .into());
        }
        std::fs::rename(partial, &path)?;
    }
    Ok(path)
}

fn fetch(url: &str, path: &Path) -> Result<()> {
    let mut curl = Command::new("curl");
    curl.args([
        "--fail",
        "--location",
        "--silent",
        "--show-error",
        "--create-dirs",
        "--connect-timeout",
        "20",
    ]);
    let output = curl
        .args(["--url", url, "--output"])
        .arg(path)
        .output()
        .map_err(|error| format!("curl did not start ({error})"))?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).trim().into())
    }
}
