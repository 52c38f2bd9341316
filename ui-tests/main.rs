//! What the compiler says about mistakes.
//!
//! Each program in `fail/` has a twin in `fixed/`, which differs by one line and must compile and
//! run. So must those in `pass/`. The `.stderr` snapshots hold for the compiler that is named in
//! `rustc-version`; on any other, the suite checks that each case fails but not its wording.
//!
//! To record the snapshots anew: `TRYBUILD=overwrite cargo test -p ui-tests`.

mod pages;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const SIZES_MARK: &str = "// The first line of the error must state: ";

fn folder() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ui");
    fs::create_dir_all(&folder).unwrap();
    folder.join(name)
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(folder().join(path)).unwrap()
}

fn cases() -> Vec<String> {
    let files = fs::read_dir(folder().join("fail")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let cases: Vec<_> =
        names.filter_map(|name| Some(name.strip_suffix(".rs")?.to_owned())).collect();
    assert!(!cases.is_empty());
    cases
}

/// One program that runs every twin, which saves linking each.
fn all_twins() -> PathBuf {
    let (mut modules, mut calls) = (String::new(), String::new());
    for case in cases() {
        let path = folder().join(format!("fixed/{case}.rs"));
        modules += &format!("mod {case} {{ include!({path:?}); pub fn run() {{ main() }} }}\n");
        calls += &format!("{case}::run(); ");
    }
    fs::write(scratch("twins.rs"), format!("{modules}fn main() {{ {calls}}}\n")).unwrap();
    scratch("twins.rs")
}

/// Whether the error comes from a `const` block of the library, which only `cargo build` evaluates.
fn needs_a_build(case: &str) -> bool {
    fs::read_to_string(folder().join(format!("fail/{case}.stderr")))
        .is_ok_and(|errors| errors.contains("while instantiating"))
}

fn run_trybuild(failing: &Path) {
    for builds in [false, true] {
        let suite = trybuild::TestCases::new();
        // With a passing case trybuild builds, and else it only checks.
        if builds {
            suite.pass("pass/*.rs");
            suite.pass(all_twins());
        }
        for case in cases().iter().filter(|case| needs_a_build(case) == builds) {
            suite.compile_fail(failing.join(format!("{case}.rs")));
        }
    }
}

/// Runs the suite on copies of the cases, whose snapshots trybuild is told to write.
#[test]
#[ignore = "started by `mistakes_fail_and_their_twins_compile` on other compilers"]
fn without_snapshots() {
    for name in cases().iter().map(|case| format!("{case}.rs")) {
        fs::copy(folder().join("fail").join(&name), scratch(&name)).unwrap();
    }
    run_trybuild(&scratch(""));
}

#[test]
fn mistakes_fail_and_their_twins_compile() {
    let rustc =
        Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into())).arg("-V").output();
    let version = String::from_utf8(rustc.unwrap().stdout).unwrap();
    if std::env::var_os("TRYBUILD").is_some_and(|mode| mode == "overwrite") {
        fs::write(folder().join("rustc-version"), &version).unwrap();
    }
    if version.trim() == read("rustc-version").trim() {
        return run_trybuild(Path::new("fail"));
    }
    let mut this_program = Command::new(std::env::current_exe().unwrap());
    this_program.args(["without_snapshots", "--ignored"]).env("TRYBUILD", "overwrite");
    assert!(this_program.status().unwrap().success());
}

#[test]
fn each_twin_differs_by_one_line() {
    for case in cases() {
        let (wrong, right) = (read(format!("fail/{case}.rs")), read(format!("fixed/{case}.rs")));
        let wrong: Vec<_> = wrong.lines().filter(|line| !line.starts_with(SIZES_MARK)).collect();
        assert_eq!(wrong.len(), right.lines().count(), "{case}");
        assert_eq!(right.lines().zip(wrong).filter(|(a, b)| a != b).count(), 1, "{case}");
    }
}

#[test]
fn each_error_reads_well() {
    for case in cases() {
        let (source, errors) =
            (read(format!("fail/{case}.rs")), read(format!("fail/{case}.stderr")));
        for jargon in ["typenum", "UInt", "UTerm", "B0", "B1"] {
            assert!(!errors.contains(jargon), "{case} shows {jargon}");
        }
        let own_file = format!("--> fail/{case}.rs");
        let first_place = errors.lines().nth(1).unwrap();
        // A const assertion is reported in the library, with a note at the line that needed it.
        let is_assertion = needs_a_build(&case) && errors.contains(&own_file);
        assert!(first_place.contains(&own_file) || is_assertion, "{case} points at {first_place}");

        let Some(sizes) = source.lines().next().unwrap().strip_prefix(SIZES_MARK) else { continue };
        let (_, sentence) = errors.lines().next().unwrap().split_once(": ").unwrap();
        let words: Vec<_> = sentence.split([' ', ',', ':', ';', '(', ')', '[', ']']).collect();
        assert!(sizes.split(' ').all(|size| words.contains(&size)), "{case}: {sentence}");
        assert_eq!(errors.lines().filter(|line| line.starts_with("error")).count(), 1, "{case}");
    }
}
