// The first line of the error must state: `Conv2d` `kernel`
use shapewise::prelude::*;

fn main() {
    let _ = <layer!(Conv2d(3, 8, kernel = 3))>::init(&mut StdRng::seed_from_u64(0));
}
