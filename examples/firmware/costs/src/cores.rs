//! The cores, and how to build for each and emulate it.

use std::env::var;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;

pub struct Core {
    pub name: &'static str,
    target: &'static str,
    /// For rustc, where the target serves several.
    cpu: Option<&'static str>,
    /// The folder of its `memory.x`.
    board: &'static str,
    qemu: &'static str,
    /// Of its counter. An instruction takes 1 ns.
    megahertz: u64,
}

pub const ALL: [Core; 6] = [
    Core {
        name: "m0",
        target: "thumbv6m-none-eabi",
        cpu: None,
        board: "mps2",
        qemu: "qemu-system-arm -machine microbit -global nrf51-soc.flash-size=0x400000 -global nrf51-soc.sram-size=0x400000",
        megahertz: 16,
    },
    Core {
        name: "m3",
        target: "thumbv7m-none-eabi",
        cpu: None,
        board: "mps2",
        qemu: "qemu-system-arm -machine mps2-an385",
        megahertz: 25,
    },
    Core {
        name: "m4",
        target: "thumbv7em-none-eabihf",
        cpu: None,
        board: "mps2",
        qemu: "qemu-system-arm -machine mps2-an386",
        megahertz: 25,
    },
    Core {
        name: "m33",
        target: "thumbv8m.main-none-eabihf",
        cpu: Some("cortex-m33"),
        board: "an505",
        qemu: "qemu-system-arm -machine mps2-an505",
        megahertz: 20,
    },
    Core {
        name: "m55",
        target: "thumbv8m.main-none-eabihf",
        cpu: Some("cortex-m55"),
        board: "an547",
        qemu: "qemu-system-arm -machine mps3-an547",
        megahertz: 32,
    },
    Core {
        name: "rv32",
        target: "riscv32imac-unknown-none-elf",
        cpu: None,
        board: "virt",
        qemu: "qemu-system-riscv32 -machine virt -bios none",
        megahertz: 1000,
    },
];

/// What a whole program takes. All but the first are in bytes.
#[derive(Clone, Copy)]
pub struct Cost {
    pub instructions: u64,
    pub stack: u64,
    pub flash: u64,
    pub statics: u64,
}

/// Where cargo builds.
pub fn target_folder() -> Result<PathBuf> {
    let own = var("CARGO_TARGET_DIR")
        .unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/../target").to_owned());
    Ok(std::path::absolute(own)?)
}

impl Core {
    /// Whether its board has the weights in a flash of their own, which the program does not count.
    pub fn has_weights_apart(&self) -> bool {
        self.board == "an547"
    }

    /// Runs cargo's `command` on the program with the plan in `folder`.
    pub fn cargo(&self, command: &str, folder: &Path, opt_level: &str) -> Result<()> {
        let mut cargo = Command::new("cargo");
        cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../program"));
        cargo.args([command, "-q", "--release", "--target", self.target]);
        cargo.args(var("BARE_FLAGS").iter().flat_map(|own| own.split_whitespace()));
        cargo.args(if command == "clippy" { &["--", "-Dwarnings"][..] } else { &[] });
        cargo
            .env("PLAN", folder)
            .env("BOARD", self.board)
            .env("CARGO_TARGET_DIR", target_folder()?);
        cargo.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", opt_level);
        cargo.env(
            "RUSTFLAGS",
            self.cpu.map(|own| format!("-Ctarget-cpu={own}")).unwrap_or_default(),
        );
        cargo.status()?.success().then_some(()).ok_or(format!("`cargo {command}` failed").into())
    }

    /// Builds that program, and runs it in `folder`.
    pub fn run(&self, folder: &Path, opt_level: &str) -> Result<Cost> {
        self.cargo("build", folder, opt_level)?;
        let options = "-display none -monitor none -serial none -icount shift=0,sleep=off -semihosting-config enable=on,target=native -kernel";
        let mut qemu = Command::new("timeout");
        qemu.arg("120").args(self.qemu.split(' ').chain(options.split(' ')));
        let output = qemu
            .arg(target_folder()?.join(self.target).join("release/program"))
            .current_dir(folder)
            .output()?;
        let printed = String::from_utf8(output.stdout)?;
        match Vec::from_iter(printed.split_whitespace().filter_map(|own| own.parse::<u64>().ok()))[..]
        {
            [ticks, stack, flash, statics] => {
                Ok(Cost { instructions: ticks * 1000 / self.megahertz, stack, flash, statics })
            }
            _ => Err(format!(
                "the firmware did not finish ({}): {}",
                output.status,
                String::from_utf8_lossy(&output.stderr)
            )
            .into()),
        }
    }
}
