// The first line of the error must state: 2 3
use shapewise::prelude::*;

fn main() {
    let _ = <layer!(Conv2d(3, 8, kernel_size = (3, 3, 3)))>::init(&mut StdRng::seed_from_u64(0));
}
