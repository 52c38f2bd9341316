//! Drawings of a plan.

use shapewise::plan::{DynPlan, PlanSummary, StepSummary};

/// `text` as that and nothing else, cut to so many characters.
fn escaped(text: &str, most: usize) -> String {
    // That leaves nothing which XML cannot hold, or which turns the text around.
    let text = text.escape_debug().to_string();
    let one = |own: char| match own {
        '&' | '<' | '>' | '"' => format!("&#{};", u32::from(own)),
        _ => own.to_string(),
    };
    text.chars().take(most).map(one).chain(text.chars().nth(most).map(|_| "…".to_owned())).collect()
}

fn document([width, height]: [usize; 2], body: &str) -> String {
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         font-family=\"sans-serif\" font-size=\"12\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>\n"
    )
}

fn result(step: &StepSummary) -> String {
    format!("{}{:?}", step.dtype, step.output)
}

/// A row for each input, step and output, in the order in which they run. What a row reads from further up comes in an arc.
pub fn graph(plan: &DynPlan, summary: &PlanSummary) -> String {
    const WIDTH: usize = 440;
    const ROW: usize = 40;
    const BOX: usize = 26;
    const MARGIN: usize = 16;
    let (first, mut rows) = (plan.inputs().len(), Vec::new());
    let port = |own: shapewise::plan::TensorInfo<'_>, sources| {
        (own.name.to_owned(), format!("{}{:?}", own.dtype, own.sizes), "#d9ead3", sources)
    };
    rows.extend(plan.inputs().map(|own| port(own, Vec::new())));
    for (index, step) in summary.steps.iter().enumerate() {
        let sources = step
            .plan_inputs
            .iter()
            .copied()
            .chain(step.producers.iter().map(|own| first + own))
            .collect();
        rows.push((
            format!("{index}  {}", step.name),
            result(step),
            if step.multiply_adds > 0 { "#cfe2f3" } else { "#eeeeee" },
            sources,
        ));
    }
    rows.extend(
        plan.outputs()
            .zip(&summary.output_steps)
            .map(|(own, step)| port(own, step.iter().map(|own| first + own).collect())),
    );

    let (right, top, mut widest) = (MARGIN + WIDTH, |row: usize| MARGIN + row * ROW, 0);
    let mut body = "<marker id=\"tip\" viewBox=\"0 0 8 8\" refX=\"8\" refY=\"4\" markerWidth=\"7\" markerHeight=\"7\" orient=\"auto\">\
                    <path d=\"M0 0L8 4L0 8z\" fill=\"#555\"/></marker>\n"
        .to_owned();
    for (row, (name, shape, colour, sources)) in rows.iter().enumerate() {
        let (y, line) = (top(row), top(row) + 17);
        body += &format!(
            "<g><title>{}</title><rect x=\"{MARGIN}\" y=\"{y}\" width=\"{WIDTH}\" height=\"{BOX}\" rx=\"4\" fill=\"{colour}\" stroke=\"#777\"/>\
             <text x=\"{}\" y=\"{line}\">{}</text><text x=\"{}\" y=\"{line}\" text-anchor=\"end\" fill=\"#555\">{}</text></g>\n",
            escaped(name, 1000),
            MARGIN + 8,
            escaped(name, 40),
            right - 8,
            escaped(shape, 30),
        );
        for &source in sources {
            let path = if source + 1 == row {
                format!("M{} {}V{y}", MARGIN + WIDTH / 2, top(source) + BOX)
            } else {
                let bend = (20 + 12 * (row - source)).min(300);
                widest = widest.max(bend);
                format!(
                    "M{right} {from}C{far} {from} {far} {to} {right} {to}",
                    from = top(source) + 18,
                    to = y + 8,
                    far = right + bend
                )
            };
            body += &format!(
                "<path d=\"{path}\" fill=\"none\" stroke=\"#555\" marker-end=\"url(#tip)\"/>\n"
            );
        }
    }
    document([right + widest + MARGIN, top(rows.len())], &body)
}

/// A rectangle for each buffer, with the steps along the width and the arena's bytes up the height.
pub fn arena(summary: &PlanSummary) -> String {
    const HEIGHT: f64 = 400.0;
    const LEFT: usize = 70;
    const TOP: f64 = 36.0;
    let (columns, bytes) = (summary.steps.len() + 1, summary.arena_bytes);
    let column = (800 / columns).max(4);
    let (x, y) = (
        |step: usize| LEFT + step * column,
        |offset: usize| TOP + HEIGHT - offset as f64 / bytes.max(1) as f64 * HEIGHT,
    );
    let mut body = format!(
        "<text x=\"{LEFT}\" y=\"20\">The arena has {bytes} bytes, and at most {} are in use at once</text>\n\
         <rect x=\"{LEFT}\" y=\"{TOP}\" width=\"{}\" height=\"{HEIGHT}\" fill=\"#f6f6f6\" stroke=\"#777\"/>\n\
         <text x=\"{}\" y=\"{}\" text-anchor=\"middle\">step</text>\n",
        summary.live_bytes,
        columns * column,
        x(columns / 2),
        TOP + HEIGHT + 34.0,
    );
    for (index, buffer) in summary.buffers.iter().enumerate() {
        let about = summary
            .steps
            .get(buffer.steps.start)
            .map(|own| format!("{}, {}", own.name, result(own)))
            .unwrap_or_default();
        body += &format!(
            "<rect x=\"{}\" y=\"{:.1}\" width=\"{}\" height=\"{:.1}\" fill=\"{}\" stroke=\"#333\" stroke-width=\"0.5\">\
             <title>{} bytes from step {}: {}</title></rect>\n",
            x(buffer.steps.start),
            y(buffer.bytes.end),
            buffer.steps.len() * column,
            y(buffer.bytes.start) - y(buffer.bytes.end),
            ["#9fc5e8", "#b6d7a8", "#f9cb9c", "#b4a7d6", "#ea9999"][index % 5],
            buffer.bytes.len(),
            buffer.steps.start,
            escaped(&about, 200),
        );
    }
    for offset in (0..=4).map(|quarter| bytes / 4 * quarter) {
        body += &format!(
            "<text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{offset}</text>\n",
            LEFT - 6,
            y(offset) + 4.0
        );
    }
    for step in (0..columns - 1).step_by(30_usize.div_ceil(column)) {
        body += &format!(
            "<text x=\"{}\" y=\"{}\" text-anchor=\"middle\">{step}</text>\n",
            x(step) + column / 2,
            TOP + HEIGHT + 16.0
        );
    }
    document([x(columns) + 16, (TOP + HEIGHT) as usize + 44], &body)
}
