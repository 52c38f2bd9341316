//! Showing and recording how training goes.

use std::fs::File;
use std::io::{IsTerminal, Write, stderr};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::StepReport;
use crate::{Error, Result};

/// A bar on standard error, with the recent loss and the time left. It is redrawn in place on a terminal, and printed ten times
/// anywhere else.
#[derive(Clone, Debug)]
#[doc(alias = "tqdm")]
pub struct ProgressBar {
    total: usize,
    done: usize,
    loss: Option<f64>,
    is_on_terminal: bool,
    started: Instant,
    drawn: Duration,
}

impl ProgressBar {
    /// A bar for so many `steps`.
    pub fn new(steps: usize) -> Self {
        Self {
            total: steps,
            done: 0,
            loss: None,
            is_on_terminal: stderr().is_terminal(),
            started: Instant::now(),
            drawn: Duration::ZERO,
        }
    }

    /// How much is done, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        self.done as f64 / self.total.max(1) as f64
    }

    /// Counts a step that had this `loss`.
    pub fn step(&mut self, loss: impl Into<f64>) {
        let loss = loss.into();
        if loss.is_finite() {
            self.loss = Some(self.loss.map_or(loss, |mean| 0.95 * mean + 0.05 * loss));
        }
        (self.done, self.total) = (self.done + 1, self.total.max(self.done + 1));
        let (elapsed, is_over) = (self.started.elapsed(), self.done == self.total);
        let is_due = match self.is_on_terminal {
            true => is_over || elapsed >= self.drawn + Duration::from_millis(100),
            false => self.done * 10 / self.total > (self.done - 1) * 10 / self.total,
        };
        if is_due {
            let (clear, end) = if self.is_on_terminal {
                ("\r\x1b[K", if is_over { "\n" } else { "" })
            } else {
                ("", "\n")
            };
            // Training goes on if nothing reads standard error any more.
            let _ = write!(stderr(), "{clear}{}{end}", self.line(elapsed));
            self.drawn = elapsed;
        }
    }

    fn line(&self, elapsed: Duration) -> String {
        const WIDTH: usize = 30;
        let Self { done, total, .. } = *self;
        let (seconds, word) = match total - done {
            0 => (elapsed.as_secs(), "in all"),
            left => (elapsed.mul_f64(left as f64 / done as f64).as_secs(), "left"),
        };
        let (bar, loss) = ("█".repeat(done * WIDTH / total), self.loss.unwrap_or(f64::NAN));
        format!(
            "{bar:░<WIDTH$} {done}/{total}  loss {loss:.4}  {}:{:02} {word}",
            seconds / 60,
            seconds % 60
        )
    }
}

/// A CSV file of what each step reported, to be plotted. Its columns are `step`, `name` and `value`.
///
/// The names are `loss`, `gradient_norm` and those of the report's [`values`](StepReport::values). Each record is written at
/// once, so the file can be read while training goes on.
///
/// ```
/// use shapewise::prelude::*;
/// use shapewise::train::LossLog;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("losses.csv");
/// let mut trainer = Trainer::new(Param::new(Tensor::scalar(3.0_f32)), Sgd::new(0.1), ChaCha12Rng::seed_from_u64(0));
/// let mut log = LossLog::open(&path)?;
/// let report = trainer.step(|weight| weight.clone().square());
/// log.record(trainer.steps(), &report)?;
/// log.record_value(trainer.steps(), "test accuracy", 0.5)?;
/// assert_eq!(std::fs::read_to_string(&path).unwrap(), "step,name,value\n1,loss,9\n1,test accuracy,0.5\n");
/// # Ok::<(), shapewise::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias = "SummaryWriter", alias = "CSVLogger")]
pub struct LossLog {
    file: File,
    path: PathBuf,
}

const HEADER: &str = "step,name,value";

impl LossLog {
    /// Makes the file or, if it is there, goes on at its end.
    ///
    /// # Errors
    /// If it cannot be written, or is another kind of file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .map_err(Error::io(path))?;
        let start = match file
            .metadata()
            .and_then(|own| ends(&file, own.len()))
            .map_err(Error::io(path))?
        {
            None => format!("{HEADER}\n"),
            Some((first, _)) if !first.trim_start_matches('\u{feff}').starts_with(HEADER) => {
                return Err(Error::format(
                    path,
                    "this is not a log of losses, so nothing is added to it",
                ));
            }
            Some((_, b'\n')) => String::new(),
            Some(_) => "\n".to_owned(),
        };
        let mut own = Self { file, path: path.to_owned() };
        own.write(&start).map(|()| own)
    }

    fn write(&mut self, text: &str) -> Result<()> {
        self.file.write_all(text.as_bytes()).map_err(Error::io(&self.path))
    }

    /// Adds the numbers of a `step`'s `report`.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn record(&mut self, step: u64, report: &StepReport) -> Result<()> {
        let own = [("loss", report.loss)]
            .into_iter()
            .chain(report.gradient_norm.map(|norm| ("gradient_norm", norm)));
        let all = own.chain(report.values.iter().map(|(name, &value)| (name.as_str(), value)));
        self.write(&String::from_iter(all.map(|(name, value)| row(step, name, value))))
    }

    /// Adds a number of your own, such as an accuracy.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn record_value(&mut self, step: u64, name: &str, value: impl Into<f64>) -> Result<()> {
        self.write(&row(step, name, value.into()))
    }
}

/// The start and the last byte of a file of `len` bytes, unless it is empty.
fn ends(mut file: &File, len: u64) -> std::io::Result<Option<(String, u8)>> {
    use std::io::{Read, Seek, SeekFrom};
    if len == 0 {
        return Ok(None);
    }
    let (mut first, mut last) = (Vec::new(), [0]);
    file.take(32).read_to_end(&mut first)?;
    file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last))?;
    Ok(Some((String::from_utf8_lossy(&first).into_owned(), last[0])))
}

fn row(step: u64, name: &str, value: f64) -> String {
    match name.contains([',', '"', '\n', '\r']) {
        true => format!("{step},\"{}\",{value}\n", name.replace('"', "\"\"")),
        false => format!("{step},{name},{value}\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_has_the_share_the_loss_and_the_time() {
        let mut bar = ProgressBar { done: 1, loss: Some(0.25), ..ProgressBar::new(3) };
        assert_eq!(
            bar.line(Duration::from_secs(40)),
            "██████████░░░░░░░░░░░░░░░░░░░░ 1/3  loss 0.2500  1:20 left"
        );
        [f64::NAN, 0.25, 0.25].into_iter().for_each(|loss| bar.step(loss));
        assert!(bar.line(Duration::from_secs(5)).ends_with("█ 4/4  loss 0.2500  0:05 in all"));
    }
}
