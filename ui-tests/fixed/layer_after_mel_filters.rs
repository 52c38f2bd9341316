use shapewise::prelude::*;

#[derive(Module, Sequential)]
#[input(s![Dyn, 16_000])]
struct Net {
    front_end: LogMelSpectrogram<16_000, 512, 160, 40>,
    conv: Conv1d<40, 8, 3>,
}

fn main() {
    let _ = Net::init(&mut StdRng::seed_from_u64(0));
}
