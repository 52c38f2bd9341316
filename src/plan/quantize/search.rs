//! Automatic mixed precision: finds the cheapest widths with which a plan meets its tolerance.

use std::collections::{BTreeMap, HashMap};

use super::blame::{blame, by_site};
use super::choose::choose;
use super::options::QuantizeOptions;
use super::progress::Reporter;
use super::samples::Samples;
use super::trial::{Outcome, Trial, work};
use crate::graph::quantize::{
    Calibration, Int8Range, Mode, Precision, Rounding, Site, Structure, Width, quantize,
};
use crate::graph::{Graph, ValueId};
use crate::plan::summary::{Raised, percent};
use crate::{Error, Result};

/// The shares of the tolerance that the calibration data may use, in plain int8 and once anything is raised. The rest is
/// for fresh inputs. A model that needs raising has rare, large errors, of which a few samples show less.
const SHARES: [f64; 2] = [0.75, 0.4];
/// The most work and trials that are spent on lowering again what need not have been raised.
const LOWERING_WORK: f64 = 1e12;
const MOST_LOWERINGS: usize = 32;

/// What the summary says of a search.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub raised: Vec<Raised>,
    pub outliers: Vec<usize>,
    /// The steps that it left in `f32`.
    pub kept: Vec<ValueId>,
}

/// The precision of `graph` for these `samples`, in which the steps that are `kept` stay so.
pub fn search(
    graph: &Graph,
    mut samples: Samples,
    options: &QuantizeOptions,
    mut precision: Precision,
) -> Result<(Precision, Report)> {
    options.width()?;
    let structure = Structure::of(graph);
    let ranges = options.fixed_ranges(&structure)?;
    precision.kept.extend(options.float_steps(&structure)?);
    samples.find_outliers()?;
    let trial = Trial::new(&structure, &samples, None, Reporter::new(options.listener.as_deref()))?;
    let (graph, calibration) = choose(&structure, &trial, (options, &ranges), &precision)?;
    let structure = Structure::of(&graph);
    precision.mode = Mode::Integer(calibration);
    let (blames, raised, target) = (HashMap::new(), BTreeMap::new(), SHARES[0] * options.tolerance);
    let mut search =
        Search { structure: &structure, trial: &trial, options, precision, target, blames, raised };
    let outliers = if options.tolerance.is_finite() && search.run()? {
        Vec::new()
    } else {
        samples.outliers.clone()
    };
    search.finish(outliers)
}

/// `precision` with a `change` to its calibration.
fn changed(precision: &Precision, change: impl FnOnce(&mut Calibration)) -> Precision {
    let mut own = precision.clone();
    if let Mode::Integer(calibration) = &mut own.mode {
        change(calibration);
    }
    own
}

struct Search<'a> {
    structure: &'a Structure<'a>,
    trial: &'a Trial<'a>,
    options: &'a QuantizeOptions,
    precision: Precision,
    /// The error that it aims at.
    target: f64,
    /// The error that each site causes alone at a width.
    blames: HashMap<(Site, Width), f64>,
    /// For each site, the widths that it was raised from.
    raised: BTreeMap<Site, Vec<Width>>,
}

impl Search<'_> {
    /// Settles the precision, and returns whether that serves the outliers too.
    fn run(&mut self) -> Result<bool> {
        let (plain, error) =
            (self.precision.clone(), self.measure(&self.precision, false)?.0.error());
        if error > self.target {
            self.precision = changed(&plain, |own| own.int8_range = Int8Range::WithHeadroom);
            self.target = SHARES[1] * self.options.tolerance;
            match self.raise()? {
                None => self.lower()?,
                Some(_) if error <= self.options.tolerance => {
                    (self.precision, self.raised) = (plain, BTreeMap::new())
                }
                Some(failure) => return Err(failure),
            }
        }
        if self.trial.samples.outliers.is_empty() {
            return Ok(true);
        }
        let covering = changed(&self.precision, |own| own.covers_outliers = true);
        let serves = self.measure(&covering, true)?.0.error() <= self.target;
        if serves {
            self.precision = covering;
        }
        Ok(serves)
    }

    /// How the plan of that `precision` does on all batches, and what it rounds.
    fn measure(
        &self,
        precision: &Precision,
        with_outliers: bool,
    ) -> Result<(Outcome, Vec<Rounding>)> {
        let (quantized, all) = (
            quantize(self.structure, precision, Some(&self.trial.values))?,
            Vec::from_iter(0..self.trial.samples.len()),
        );
        Ok((
            self.trial.run(&quantized.graph, &all, with_outliers, Some("checking the plan"))?,
            quantized.roundings,
        ))
    }

    /// About what it costs to raise each tensor: the work of the steps that write and read it.
    fn costs(&self) -> Vec<f64> {
        let (structure, graph) = (self.structure, self.structure.graph);
        let mut costs = vec![1.0; graph.values.len()];
        for (id, node) in graph.nodes.iter().enumerate() {
            let output = structure.layers.of(id).map_or(node.outputs[0], |layer| layer.output);
            node.inputs
                .iter()
                .chain([&output])
                .for_each(|&value| costs[structure.key(value)] += work(graph, node));
        }
        costs
    }

    fn cost(&self, costs: &[f64], site: Site) -> f64 {
        match site {
            Site::Tensor(key) => costs[key],
            // They also take four times the room, which is what quantization is most often for.
            Site::Weights(step) => 4.0 * costs[self.structure.key(step)],
        }
    }

    /// The next wider width for `site`, which has `width`, if it may have one.
    fn wider(&self, site: Site, width: Width) -> Option<Width> {
        match (site, width.max(self.precision.width(site))) {
            (Site::Tensor(_), Width::Int8) => Some(Width::Int16),
            (_, Width::Float) => None,
            _ => (!self.options.integers_only).then_some(Width::Float),
        }
    }

    /// Raises sites until the plan meets the target, or returns why it cannot.
    fn raise(&mut self) -> Result<Option<Error>> {
        let costs = self.costs();
        for round in 0_i32.. {
            let (outcome, roundings) = self.measure(&self.precision, false)?;
            let (error, sites) = (outcome.error(), by_site(&roundings));
            if error <= self.target {
                break;
            }
            let key = |own: &[Rounding]| {
                (own[0].site, own.iter().map(Rounding::width).min().unwrap_or(Width::Int8))
            };
            let new: Vec<_> =
                sites.iter().copied().filter(|own| !self.blames.contains_key(&key(own))).collect();
            let blames = blame(
                self.structure,
                self.precision.calibration(),
                self.trial,
                &new,
                &outcome.batches,
            )?;
            self.blames.extend(new.into_iter().map(key).zip(blames));

            let all: Vec<_> =
                sites.into_iter().map(key).map(|key| (key, self.blames[&key].powi(2))).collect();
            let mut open: Vec<_> = all
                .iter()
                .filter_map(|&((site, width), square)| {
                    Some((site, [width, self.wider(site, width)?], square))
                })
                .collect();
            if open.is_empty() {
                // This is the best there is, and lowering may cost a little of it.
                self.target = (1.2 * error).min(SHARES[0] * self.options.tolerance);
                return Ok((error > self.options.tolerance).then(|| self.failure(error, &all)));
            }
            // The squares that may stay, in the blames' own measure. Where those mislead, each round asks for more.
            let mut left: f64 = all.iter().map(|own| own.1).sum();
            let goal = 0.8
                * self.target.powi(2)
                * (left / (error * error)).min(4.0)
                * 0.25_f64.powi((round - 3).max(0));
            open.sort_by(|a, b| {
                (b.2 / self.cost(&costs, b.0)).total_cmp(&(a.2 / self.cost(&costs, a.0)))
            });
            let mut count = 0;
            while count < open.len() && (count == 0 || left >= goal) {
                (left, count) = (left - open[count].2, count + 1);
            }
            for (index, &(site, [from, to], square)) in open[..count].iter().enumerate() {
                // A cheap one may have come before a dear one that is enough alone.
                if index + 1 < count && left + square < goal {
                    left += square;
                    continue;
                }
                self.precision.set_width(site, to);
                self.raised.entry(site).or_default().push(from);
            }
        }
        Ok(None)
    }

    /// The error for a plan that can get no better, whose sites cause these squared errors.
    fn failure(&self, error: f64, squares: &[((Site, Width), f64)]) -> Error {
        let mut reason = format!(
            "{} an error of {}, and the tolerance is {}",
            if self.options.integers_only { "integers give" } else { "the plan has" },
            percent(error),
            percent(self.options.tolerance)
        );
        if let Some(&((site, width), square)) = squares.iter().max_by(|a, b| a.1.total_cmp(&b.1)) {
            let name = self.structure.describe(site, &self.structure.steps());
            reason += &format!(
                "; the largest cause is {name}, which alone gives {} in {}",
                percent(square.sqrt()),
                width.dtype()
            );
        }
        Error::op("quantize", &[], reason)
    }

    /// Takes back the dearest raises that the plan can do without.
    fn lower(&mut self) -> Result<()> {
        let (costs, mut sites) = (self.costs(), Vec::from_iter(self.raised.keys().copied()));
        sites.sort_by(|&a, &b| self.cost(&costs, b).total_cmp(&self.cost(&costs, a)));
        let mut trials = ((LOWERING_WORK / (self.trial.work * self.trial.samples.len() as f64))
            as usize)
            .min(MOST_LOWERINGS);
        for site in sites {
            while let Some(&from) = self.raised[&site]
                .last()
                .filter(|&&from| trials > 0 && self.blames[&(site, from)] < 2.0 * self.target)
            {
                let mut lower = self.precision.clone();
                lower.set_width(
                    site,
                    if self.raised[&site].len() == 1 { Width::Int8 } else { from },
                );
                trials -= 1;
                if self.measure(&lower, false)?.0.error() > self.target {
                    break;
                }
                self.precision = lower;
                self.raised.entry(site).or_default().pop();
            }
        }
        Ok(())
    }

    fn finish(self, outliers: Vec<usize>) -> Result<(Precision, Report)> {
        let roundings = quantize(self.structure, &self.precision, None)?.roundings;
        let (steps, mut report) =
            (self.structure.steps(), Report { outliers, ..Report::default() });
        for (&site, &from) in
            self.raised.iter().filter_map(|(site, widths)| Some((site, widths.last()?)))
        {
            let (name, dtype) =
                (self.structure.describe(site, &steps), self.precision.width(site).dtype());
            // Where the steps on both sides went to `f32` later, nothing is left of the 16 bits.
            if dtype == crate::DType::I16
                && roundings.binary_search_by_key(&site, |own| own.site).is_err()
            {
                continue;
            }
            report.raised.push(Raised {
                name,
                dtype,
                narrower: from.dtype(),
                error: self.blames[&(site, from)],
            });
            if let Site::Weights(step) = site {
                report.kept.push(step);
            }
        }
        Ok((self.precision, report))
    }
}
