//! `shapewise bench`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;

use crate::arrays::Runs;
use crate::model::Model;
use crate::{inspect, progress};

const DURATION: Duration = Duration::from_secs(1);
/// Quicker runs are timed several at once, so that the clock's own cost does not count.
const SAMPLE: Duration = Duration::from_micros(50);
const LEAST_SAMPLES: usize = 5;
const MOST_PROFILED: usize = 200;

/// Times a run of a model, and each of its steps
///
/// The time is the median over about a second of runs. The steps are timed in runs of their own, and so need not add up to it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  shapewise bench model.tflite
  shapewise bench model.plan --inputs in.npz --threads 4 --json")]
pub struct Bench {
    #[command(flatten)]
    model: Model,
    /// The inputs, as for `run` [default: seeded ones]
    #[arg(long, value_name = "IN.npz")]
    inputs: Option<PathBuf>,
    /// The most threads that share a step
    #[arg(long, value_name = "N", default_value = "1")]
    threads: NonZeroUsize,
    /// Print one JSON object, which has the median in microseconds as `us`
    #[arg(long)]
    json: bool,
}

impl Bench {
    pub fn run(self) -> Result<String> {
        let (plan, arrays) = self.model.load_with(self.inputs.as_deref(), Runs::One, |_| 1)?;
        let mut plan = plan.with_threads(self.threads.get());
        let inputs = arrays.of_run(0);
        let mut time = |runs: u32| {
            let start = Instant::now();
            (0..runs).try_for_each(|_| plan.run(&inputs).map(drop)).map(|()| start.elapsed())
        };
        time(1).context(if self.inputs.is_some() {
            "the model refuses these inputs"
        } else {
            "the model refuses seeded inputs, so it needs `--inputs`"
        })?;
        let each = SAMPLE.as_nanos().div_ceil(time(1)?.as_nanos().max(1)) as u32;
        let (start, bar, mut samples) =
            (Instant::now(), progress::bar("timing", DURATION.as_millis() as usize), Vec::new());
        while samples.len() < LEAST_SAMPLES || start.elapsed() < DURATION {
            samples.push(time(each)?.as_secs_f64() * 1e6 / f64::from(each));
            bar.set_position(start.elapsed().as_millis() as u64);
        }
        drop(bar);
        samples.sort_by(f64::total_cmp);
        let (median, least, runs) =
            (samples[samples.len() / 2], samples[0], samples.len() * each as usize);
        let summary = plan.profile(&inputs, samples.len().min(MOST_PROFILED))?;
        Ok(match self.json {
            true => json!({"us": median, "least_us": least, "runs": runs, "threads": self.threads, "steps": inspect::steps(&summary)}).to_string(),
            false => format!("{summary}\n\na run takes {median:.2} µs, as the median of {runs}; the least is {least:.2} µs"),
        })
    }
}
