//! The manual is whole: its code is compiled, its errors are real, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use super::{folder, read};

fn pages() -> Vec<String> {
    let docs = fs::read_dir(folder().join("../docs")).unwrap();
    let pages = docs.map(|page| format!("../docs/{}", page.unwrap().file_name().display()));
    let others = ["../README.md", "../CONTRIBUTING.md", "../CHANGELOG.md"].map(String::from);
    pages.filter(|page| page.ends_with(".md")).chain(others).collect()
}

/// What is in the fenced blocks of this `kind`.
fn blocks(page: &str, kind: &str) -> Vec<String> {
    let (text, fence) = (read(page), format!("```{kind}\n"));
    text.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

#[test]
fn the_quoted_errors_are_real() {
    let files = fs::read_dir(folder().join("fail")).unwrap().map(|own| own.unwrap().path());
    let real = files.filter(|own| own.extension().is_some_and(|own| own == "stderr"));
    let real = Vec::from_iter(real.map(|own| fs::read_to_string(own).unwrap()));
    for page in ["../README.md", "../docs/shape-errors.md"] {
        let quotes = blocks(page, "text");
        assert!(!quotes.is_empty(), "{page}");
        for quote in quotes {
            let has = |own: &String| quote.lines().all(|line| own.lines().any(|own| own == line));
            assert!(quote.starts_with("error") && real.iter().any(has), "{quote}");
        }
    }
}

#[test]
fn every_page_with_rust_in_it_is_compiled() {
    let tutorial = "../docs/tutorial.md";
    let program = read("../examples/tutorial.rs");
    assert_eq!(blocks(tutorial, "rust,ignore").join("\n"), program.split_once("\n\n").unwrap().1);

    let importer = read("../crates/import/src/lib.rs").replace("../../../", "../");
    let included = read("../src/lib.rs") + &read("manual.rs") + &importer;
    for page in pages().into_iter().filter(|page| page != tutorial) {
        let is_compiled = included.contains(&format!("include_str!({page:?})"));
        assert!(is_compiled || !read(&page).contains("```rust"), "{page}");
    }
}

fn anchors(page: PathBuf) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let titles = text.lines().filter_map(|line| line.strip_prefix('#'));
    let kept = |own: char| own.is_alphanumeric() || "-_ ".contains(own);
    titles.map(|own| own.replace(|own| !kept(own), "").trim().replace(' ', "-")).collect()
}

#[test]
fn every_page_is_in_the_book_and_every_link_leads_somewhere() {
    let contents = read("../docs/SUMMARY.md") + "(SUMMARY.md)";
    for page in pages() {
        let (text, name) = (read(&page), page.strip_prefix("../docs/"));
        assert!(name.is_none_or(|own| contents.contains(&format!("({own})"))), "{page}");
        let prose: String = text.split("```").step_by(2).collect();
        let prose: String = prose.split('`').step_by(2).collect();
        let links = prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone().into()
            } else {
                Path::new(&page).with_file_name(file)
            };
            let target = folder().join(target);
            // The built book has only its own folder.
            assert!(target.exists() && (name.is_none() || !file.contains('/')), "{page}: {link}");
            assert!(
                anchor.is_empty() || anchors(target).iter().any(|own| own == anchor),
                "{page}: {link}"
            );
        }
    }
}
