//! What the programs share.
#![no_std]

#[path = "../../src/measure.rs"]
pub mod measure;

/// It prints no message, which keeps the code that formats one out of the flash.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    semihosting::process::exit(101)
}

/// A program that runs one model on an input in flash, and prints its outputs' bits and its cost.
#[macro_export]
macro_rules! program {
    ($name:literal) => {
        mod model {
            shapewise::include_plan!($name);
        }

        #[cortex_m_rt::entry]
        fn main() -> ! {
            static mut ARENA: model::Arena = model::Arena::new();

            let input = core::hint::black_box(include_bytes!(concat!(
                env!("OUT_DIR"),
                "/",
                $name,
                ".input"
            )));
            let (mut arena, mut outputs) = (Some(ARENA), [[].as_slice(); 2]);
            let cost = $crate::measure::measure(&mut || {
                if let Some(arena) = arena.take() {
                    let (result, features) = model::run(arena, bytemuck::cast_ref(input));
                    outputs = [result, features];
                }
            });
            semihosting::println!(concat!("model ", $name));
            for output in outputs.into_iter().flatten() {
                semihosting::println!("output {}", output.to_bits());
            }
            cost.report();
            semihosting::process::exit(0)
        }
    };
}
