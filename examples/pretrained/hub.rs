//! A model's files, from a folder or from the Hugging Face Hub, and the options that choose.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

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

/// Each file's repository and name, the commit that it is taken from, and its SHA-256.
const PINS: [[&str; 4]; 6] = [
    [
        "distilbert/distilgpt2",
        "model.safetensors",
        "2290a62682d06624634c1f46a6ad5be0f47f38aa",
        "e1ff18884359fe8beb795a5f414feb85a6ce3d929ad019c0d958c039d2b94a1b",
    ],
    [
        "distilbert/distilgpt2",
        "tokenizer.json",
        "2290a62682d06624634c1f46a6ad5be0f47f38aa",
        "8414cab924d8b9b33013f0d221c5862f365ee9be39c5c2bfae8a5a9e970478a6",
    ],
    [
        "timm/resnet18.a1_in1k",
        "model.safetensors",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ],
    [
        "microsoft/resnet-50",
        "config.json",
        "34c2154c194f829b11125337b98c8f5f9965ff19",
        "a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e",
    ],
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "model.safetensors",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    ],
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "tokenizer.json",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
    ],
];

/// Fetches a pinned file into the user's cache, unless it is there and whole. `HF_ENDPOINT` chooses a mirror.
pub fn download(repository: &str, name: &str) -> Result<PathBuf> {
    let pin = PINS.iter().find(|pin| pin[..2] == [repository, name]);
    let [_, _, commit, digest] = pin.ok_or_else(|| format!("{repository}/{name} is not pinned"))?;
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = cache.unwrap_or_else(env::temp_dir).join("shapewise/hub").join(repository);
    let (path, partial) =
        (folder.join(name), folder.join(format!("{name}.{}.partial", std::process::id())));
    if check(&path, digest).is_err() {
        let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
        let url = format!("{}/{repository}/resolve/{commit}/{name}", hub.trim_end_matches('/'));
        eprintln!("downloading {url}");
        if let Err(error) = fetch(&url, &partial).and_then(|()| check(&partial, digest)) {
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

fn check(path: &Path, expected: &str) -> Result<()> {
    let mut digest = Sha256::new();
    std::io::copy(&mut File::open(path)?, &mut digest)?;
    match format!("{:x}", digest.finalize()) {
        found if found == expected => Ok(()),
        found => Err(format!("the reply is another file, with the SHA-256 {found}").into()),
    }
}

/// curl shows its progress and its errors, and gives up after half a minute of under 1 kB a second.
fn fetch(url: &str, path: &Path) -> Result<()> {
    let options = "--fail --location --progress-bar --create-dirs --connect-timeout 20 --speed-limit 1000 --speed-time 30";
    let status = Command::new("curl")
        .args(options.split(' '))
        .args(["--url", url, "--output"])
        .arg(path)
        .status();
    match status.map_err(|error| format!("curl did not start ({error})"))? {
        status if status.success() => Ok(()),
        status => Err(format!("curl failed ({status})").into()),
    }
}
