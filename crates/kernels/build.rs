//! Tells the crate which instructions its Cortex-M has, which `cfg` cannot on stable Rust.

use std::env::{var, var_os};

/// Whether the last of the user's flags that names `feature` turns it on.
fn chosen(flags: &str, feature: &str) -> Option<bool> {
    let lists = flags.split('\x1f').filter_map(|flag| Some(flag.split_once("target-feature=")?.1));
    lists
        .flat_map(|list| list.split(','))
        .filter(|own| own.get(1..) == Some(feature))
        .map(|own| own.starts_with('+'))
        .next_back()
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let [target, flags] =
        ["TARGET", "CARGO_ENCODED_RUSTFLAGS"].map(|name| var(name).unwrap_or_default());
    let cpu = flags
        .rsplit('\x1f')
        .find_map(|flag| Some(flag.split_once("target-cpu=")?.1))
        .filter(|&own| own != "generic");
    let is_any = |names: &str| {
        names.split(' ').any(|name| cpu.and_then(|own| own.strip_prefix("cortex-")) == Some(name))
    };
    let [v7, v7e, v8] =
        ["thumbv7m-", "thumbv7em-", "thumbv8m.main-"].map(|start| target.starts_with(start));

    let (thumb2, told) = (v7 || v7e || v8, chosen(&flags, "dsp"));
    let vectors = chosen(&flags, "mve")
        .unwrap_or(is_any("m52 m55 m85") || chosen(&flags, "mve.fp") == Some(true));
    let dsp = thumb2
        && told.unwrap_or(
            v7e || vectors || is_any("m4 m7 m33 m35p m52 m55 m85") || cpu == Some("star-mc1"),
        );
    let helium = v8 && dsp && vectors;
    let vfp = thumb2 && target.ends_with("eabihf");
    // With link-time optimisation, the assembler knows only the target, and not the features that `target-cpu` adds.
    let directive = match (helium, dsp && v8, dsp && v7) {
        (true, ..) => ".cpu cortex-m55",
        (_, true, _) => ".cpu cortex-m33",
        (.., true) => ".cpu cortex-m4",
        _ => "",
    };
    println!("cargo::rustc-env=CPU_DIRECTIVE={directive}");
    let cfgs = [
        ("thumb1", target.starts_with("thumbv6m-") || target.starts_with("thumbv8m.base-")),
        ("thumb2", thumb2),
        ("arm_dsp", dsp),
        ("arm_vfp", vfp),
        ("helium", helium),
        (
            "helium_float",
            helium && vfp && chosen(&flags, "mve.fp").unwrap_or(is_any("m52 m55 m85")),
        ),
        // This target serves cores with and without DSP instructions and Helium.
        ("unknown_core", v8 && cpu.is_none() && told.is_none() && !vectors),
        // Benchmarks and examples get the feature too, and should not compile one more level.
        (
            "emulated",
            var_os("CARGO_FEATURE_TESTING").is_some()
                && var("PROFILE").is_ok_and(|own| own == "debug"),
        ),
    ];
    for (name, is_set) in cfgs {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if is_set {
            println!("cargo::rustc-cfg={name}");
        }
    }
}
