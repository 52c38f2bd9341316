//! What else a checkpoint can hold.

use rand::SeedableRng;
use rand::rngs::ChaCha12Rng;

use crate::io::StateDict;
use crate::nn::module::state_dict::compare;
use crate::{Const, Error, Result, Tensor};

/// Something whose state a [`Checkpoint`](super::Checkpoint) can hold besides the model and the optimiser.
///
/// Schedules are, as are a `u64` for counting epochs, an `f64`, a [`StateDict`] and a [`ChaCha12Rng`].
#[diagnostic::on_unimplemented(
    message = "a checkpoint cannot hold `{Self}`",
    note = "for a generator, use `ChaCha12Rng`: it gives the numbers of `StdRng`, but shows its state"
)]
pub trait Resumable {
    /// All that changes while it is used.
    fn state_dict(&self) -> StateDict;

    /// Goes on from a [`state_dict`](Self::state_dict).
    ///
    /// # Errors
    /// If that is not the state of such a thing. It must then be unchanged.
    fn load_state_dict(&mut self, state: &StateDict) -> Result<()>;
}

pub(super) fn same_keys(own: &dyn Resumable, given: &StateDict) -> Result<()> {
    compare(&own.state_dict(), given).into_result()
}

pub(super) fn rate_in(state: &StateDict, key: &str) -> Result<f64> {
    match state.get::<f64>(key)?.item()? {
        rate if rate >= 0.0 && rate.is_finite() => Ok(rate),
        wrong => Err(Error::op(
            "resume",
            &[],
            format!("{key:?} must be a finite number from 0 up, not {wrong}"),
        )),
    }
}

pub(super) fn count_in(state: &StateDict, key: &str) -> Result<u64> {
    let count = state.get::<i64>(key)?.item()?;
    count
        .try_into()
        .map_err(|_| Error::op("resume", &[], format!("{key:?} must be 0 or more, not {count}")))
}

macro_rules! numbers {
    ($($type:ty: $stored:expr, $read:expr;)*) => {$(
        impl Resumable for $type {
            fn state_dict(&self) -> StateDict {
                let mut state = StateDict::new();
                state.insert("value", Tensor::scalar($stored(*self)));
                state
            }

            fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
                same_keys(self, state)?;
                *self = $read(state.get("value")?.item()?);
                Ok(())
            }
        }
    )*};
}

numbers! {
    u64: u64::cast_signed, i64::cast_unsigned;
    f64: std::convert::identity, std::convert::identity::<f64>;
}

impl Resumable for StateDict {
    fn state_dict(&self) -> StateDict {
        self.clone()
    }

    fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        *self = state.clone();
        Ok(())
    }
}

impl Resumable for ChaCha12Rng {
    fn state_dict(&self) -> StateDict {
        let mut state = StateDict::new();
        state.insert("seed", Tensor::from(self.get_seed()));
        state.insert("stream", Tensor::from(self.get_stream().to_le_bytes()));
        state.insert("word", Tensor::from(self.get_word_pos().to_le_bytes()));
        state
    }

    fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        fn bytes<const N: usize>(state: &StateDict, key: &str) -> Result<[u8; N]> {
            Ok(state.get::<u8>(key)?.typed::<(Const<N>,)>()?.to_array())
        }
        same_keys(self, state)?;
        let mut rng = Self::from_seed(bytes(state, "seed")?);
        rng.set_stream(u64::from_le_bytes(bytes(state, "stream")?));
        rng.set_word_pos(u128::from_le_bytes(bytes(state, "word")?));
        *self = rng;
        Ok(())
    }
}
