use shapewise::prelude::*;

#[derive(Module)]
struct Mlp<const C: usize> {
    up: layer!(Linear(C, 4 * C)),
    down: layer!(Linear(4 * C, C)),
}

impl<const C: usize> Mlp<C> {
    fn run(&self, x: Tensor<s![{C}]>) -> Tensor<s![{C}]> {
        self.down.forward(self.up.forward(x))
    }
}

fn main() {
    let _ = Mlp::<4>::init(&mut StdRng::seed_from_u64(0)).run(Tensor::ones());
}
