//! Convolutions and pools.

use shapewise::DType::{F32, I64};
use shapewise::plan::import::{Axes, Op, Value};
use shapewise::runtime::{Divisor, Reduction, Surround, Unary};
use shapewise::shape::WindowSizes;

use crate::error::{Outcome, need, unsupported};
use crate::graph::{axes, count, with_batch};
use crate::onnx::node::{Node, required, sizes};

/// No real window comes near it, and sums and products of two such numbers cannot overflow.
const LARGEST: usize = 1 << 30;

fn reach(window: &WindowSizes) -> usize {
    (window.kernel - 1) * window.dilation + 1
}

fn padding(window: &WindowSizes) -> [usize; 2] {
    window.padding.unwrap_or_default()
}

/// An attribute with `len` sizes.
fn each(node: &Node<'_, '_>, name: &str, len: usize, default: usize) -> Outcome<Vec<usize>> {
    let own =
        node.ints(name)?.filter(|own| !own.is_empty()).map_or(Ok(vec![default; len]), sizes)?;
    let fits = own.len() == len && own.iter().all(|size| (default..LARGEST).contains(size));
    need(fits, &format!("the attribute {name:?} does not fit its input")).map(|()| own)
}

/// The windows as the attributes list them, and `auto_pad`.
fn listed(
    node: &Node<'_, '_>,
    spatial: &[usize],
    kernel: &[usize],
) -> Outcome<(Vec<WindowSizes>, &'static str)> {
    let (len, is_size) = (spatial.len(), |size: &usize| (1..LARGEST).contains(size));
    need(
        (1..=3).contains(&len) && kernel.len() == len,
        "it needs a kernel for one to three spatial axes",
    )?;
    need(spatial.iter().chain(kernel).all(is_size), "an image or a kernel is empty, or too large")?;
    let (strides, dilations, pads) = (
        each(node, "strides", len, 1)?,
        each(node, "dilations", len, 1)?,
        each(node, "pads", 2 * len, 0)?,
    );
    let automatic =
        node.choice("auto_pad", &["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
    let is_listed = matches!(automatic, "NOTSET" | "");
    need(is_listed || pads.iter().all(|&own| own == 0), "it has both `pads` and `auto_pad`")?;
    let window = |at: usize| {
        WindowSizes::new(kernel[at])
            .with_stride(strides[at])
            .with_dilation(dilations[at])
            .with_uneven_padding(pads[at], pads[at + len])
    };
    Ok(((0..len).map(window).collect(), automatic))
}

fn halves(total: isize, automatic: &str) -> [isize; 2] {
    let less = total.div_euclid(2);
    if automatic == "SAME_UPPER" { [less, total - less] } else { [total - less, less] }
}

/// Those of a convolution or a pool, with the padding that `auto_pad` asks for.
fn windows(node: &Node<'_, '_>, x: Value, kernel: &[usize]) -> Outcome<Vec<WindowSizes>> {
    let (mut all, automatic) = listed(node, &x.sizes[2..], kernel)?;
    for (window, &size) in
        all.iter_mut().zip(&x.sizes[2..]).filter(|_| automatic.starts_with("SAME"))
    {
        let total = ((size.div_ceil(window.stride) - 1) * window.stride + reach(window))
            .saturating_sub(size);
        window.padding = Some(halves(total as isize, automatic).map(|own| own as usize));
    }
    Ok(all)
}

fn kernel_of(node: &Node<'_, '_>, weight: Value) -> Outcome<Vec<usize>> {
    let own = weight.sizes.get(2..).unwrap_or_default().to_vec();
    need(
        node.ints("kernel_shape")?.map(sizes).transpose()?.is_none_or(|stated| stated == own),
        "its kernel is not its weight's",
    )
    .map(|()| own)
}

pub fn convolve(
    node: &Node<'_, '_>,
    mut x: Value,
    weight: Value,
    bias: Option<Value>,
) -> Outcome<Value> {
    need(x.sizes.len() > 2, "it needs images")?;
    let mut windows = windows(node, x, &kernel_of(node, weight)?)?;
    // Zeros that were put around the images become padding.
    if let Some((Op::Pad { margins, mode: Surround::Fill, fill: 0.0 }, operands)) =
        node.graph().producer(x)
        && margins[..2] == [[0; 2]; 2]
        && margins.iter().flatten().all(|&side| side >= 0)
    {
        for (window, margin) in windows.iter_mut().zip(&margins[2..]) {
            window.padding = Some([0, 1].map(|side| padding(window)[side] + margin[side] as usize));
        }
        x = operands[0];
    }
    let groups = node.positive("group", Some(1))?;
    node.graph().rename_origin(if groups > 1 && groups == x.sizes[1] {
        "depthwise"
    } else {
        "conv"
    });
    node.op(
        Op::Conv { windows, groups },
        &Vec::from_iter([x, node.weight(weight, 0)?].into_iter().chain(bias)),
    )
}

pub fn conv(node: &Node<'_, '_>) -> Outcome<Value> {
    convolve(node, node.input(0)?, node.input(1)?, node.optional(2))
}

pub fn conv_transpose(node: &Node<'_, '_>) -> Outcome<Value> {
    let (x, weight, bias, groups) =
        (node.at_least(0, 3)?, node.input(1)?, node.optional(2), node.positive("group", Some(1))?);
    let (mut windows, automatic) = listed(node, &x.sizes[2..], &kernel_of(node, weight)?)?;
    let (extra, wanted) = (
        each(node, "output_padding", windows.len(), 0)?,
        node.ints("output_shape")?.map(sizes).transpose()?,
    );
    // Some exporters list the batch and the channels too.
    let wanted = wanted.as_deref().map(|own| {
        own.strip_prefix(own.get(..2).filter(|_| own.len() == x.sizes.len()).unwrap_or_default())
            .unwrap_or(own)
    });
    need(
        wanted
            .is_none_or(|own| own.len() == windows.len() && own.iter().all(|&size| size < LARGEST)),
        "its output's shape does not fit its input",
    )?;
    // What is added to each side of the whole result.
    let mut margins = Vec::new();
    for (at, (window, &size)) in windows.iter().zip(&x.sizes[2..]).enumerate() {
        let whole = ((size - 1) * window.stride + reach(window) + extra[at]) as isize;
        let [before, after] = match wanted
            .map(|own| own[at])
            .or(automatic.starts_with("SAME").then_some(size * window.stride))
        {
            Some(output) if output as isize > whole => [0, whole - output as isize],
            Some(output) => halves(whole - output as isize, automatic),
            None => padding(window).map(|own| own as isize),
        };
        margins.push([-before, extra[at] as isize - after]);
    }
    let is_direct =
        windows.iter().zip(&margins).all(|(window, margin)| margin[1] < window.stride as isize);
    for (window, &[before, after]) in windows.iter_mut().zip(&margins) {
        let [before, after] = if is_direct { [before, after] } else { [0; 2] };
        (window.padding, window.output_padding) =
            (Some([-before as usize, (-after).max(0) as usize]), after.max(0) as usize);
    }
    let result = node.op(
        Op::ConvTranspose { windows, groups },
        &Vec::from_iter([x, weight].into_iter().chain(bias.filter(|_| is_direct))),
    )?;
    if is_direct {
        return Ok(result);
    }
    let result = node.pad(result, with_batch(margins.into_iter()), 0.0)?;
    bias.map_or(Ok(result), |bias| node.add(result, node.along(bias, 1, x.sizes.len())?))
}

pub fn causal_conv(node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    let ((x, [batch, channels, steps]), (weight, [_, _, kernel @ (1..LARGEST)])) =
        (node.ranked(0)?, node.ranked(1)?)
    else {
        return unsupported("its kernel is empty");
    };
    let past = node
        .optional(3)
        .map_or_else(|| node.full(x.dtype, 0.0, &[batch, channels, kernel - 1]), Ok)?;
    need(*past.sizes == [batch, channels, kernel - 1], "its state does not fit its input")?;
    let all = node.concat(&[past, x], 2)?;
    let operands = Vec::from_iter([all, weight].into_iter().chain(node.optional(2)));
    let y =
        node.op(Op::Conv { windows: vec![WindowSizes::new(kernel)], groups: channels }, &operands)?;
    let y = if node.choice("activation", &["none", "silu", "swish"])? == "none" {
        y
    } else {
        node.unary(Unary::Silu, y)?
    };
    Ok(vec![y, node.narrow(all, 2, steps, kernel - 1)?])
}

/// A pool's windows, each with the size of its output.
struct Pool(Vec<(WindowSizes, usize)>);

impl Pool {
    fn new(node: &Node<'_, '_>, x: Value) -> Outcome<Self> {
        let kernel = sizes(required("kernel_shape", node.ints("kernel_shape")?)?)?;
        let ceil_mode = node.flag("ceil_mode", false)?
            && node.text("auto_pad")?.is_none_or(|own| own.is_empty() || own == "NOTSET");
        let sized = |(window, &size): (WindowSizes, &usize)| {
            let [before, after] = padding(&window);
            let room = (size + before + after + if ceil_mode { window.stride - 1 } else { 0 })
                .checked_sub(reach(&window));
            let Some(last) = room.map(|room| room / window.stride) else {
                return unsupported("its kernel does not fit in its input");
            };
            // In ceil mode, no window starts after the input.
            Ok((
                window.with_ceil_mode(ceil_mode),
                last + usize::from(!ceil_mode || last * window.stride < size + before),
            ))
        };
        windows(node, x, &kernel)?
            .into_iter()
            .zip(&x.sizes[2..])
            .map(sized)
            .collect::<Outcome<_>>()
            .map(Self)
    }

    /// The windows, if a step can pad as they do.
    fn direct(&self, x: Value) -> Option<Vec<WindowSizes>> {
        let fits = |(&(window, output), &size): (&(WindowSizes, usize), &usize)| {
            (padding(&window).iter().all(|&side| side <= window.kernel / 2)
                && window.output_size(size) == Some(output))
            .then_some(window)
        };
        self.0.iter().zip(&x.sizes[2..]).map(fits).collect()
    }

    /// `x` with `fill` wherever a window reaches, and windows that need no padding on it.
    fn padded(
        &self,
        node: &Node<'_, '_>,
        x: Value,
        fill: f64,
    ) -> Outcome<(Value, Vec<WindowSizes>)> {
        let margin = |((window, output), &size): (&(WindowSizes, usize), &usize)| {
            let before = padding(window)[0] as isize;
            [
                before,
                (((output - 1) * window.stride + reach(window)) as isize - size as isize - before)
                    .max(0),
            ]
        };
        let plain =
            self.0.iter().map(|(window, _)| window.with_uneven_padding(0, 0).with_ceil_mode(false));
        Ok((
            node.pad(x, with_batch(self.0.iter().zip(&x.sizes[2..]).map(margin)), fill)?,
            plain.collect(),
        ))
    }

    fn sums(&self, node: &Node<'_, '_>, x: Value) -> Outcome<Value> {
        let (x, windows) = self.padded(node, x, 0.0)?;
        node.op(Op::AvgPool { windows, divisor: Divisor::Fixed(1) }, &[x])
    }
}

pub fn average_pool(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.at_least(0, 3)?;
    let (pool, counts_padding) = (Pool::new(node, x)?, node.flag("count_include_pad", false)?);
    if let Some(windows) = pool.direct(x) {
        let divisor = if counts_padding { Divisor::WithPadding } else { Divisor::WithoutPadding };
        return node.op(Op::AvgPool { windows, divisor }, &[x]);
    }
    let mut result = pool.sums(node, x)?;
    for (axis, (window, output)) in (2..).zip(&pool.0) {
        let ([before, after], size) = (padding(window), x.sizes[axis]);
        let [start, end] =
            if counts_padding { [0, before + size + after] } else { [before, before + size] };
        let taps_before = |place: usize, at: usize| {
            place.saturating_sub(at * window.stride).div_ceil(window.dilation).min(window.kernel)
        };
        let counts =
            node.list(*output, |at| (taps_before(end, at) - taps_before(start, at)).max(1) as f64)?;
        result = node.div(result, node.along(node.cast(counts, x.dtype)?, axis, x.sizes.len())?)?;
    }
    Ok(result)
}

pub fn max_pool(node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    let (given, is_column_major) = (node.at_least(0, 3)?, node.flag("storage_order", false)?);
    let x = if given.dtype.is_float() { given } else { node.cast(given, F32)? };
    let mut pool = Pool::new(node, x)?;
    // Much padding after an axis is ceil mode in other words.
    for (window, _) in
        pool.0.iter_mut().filter(|(window, _)| padding(window)[1] > window.kernel / 2)
    {
        *window =
            window.with_uneven_padding(padding(window)[0], window.kernel / 2).with_ceil_mode(true);
    }
    if !node.wants(1) {
        let (x, windows) = pool
            .direct(x)
            .map_or_else(|| pool.padded(node, x, f64::NEG_INFINITY), |windows| Ok((x, windows)))?;
        return Ok(vec![node.cast(node.op(Op::MaxPool { windows }, &[x])?, given.dtype)?]);
    }
    let Some(windows) = pool.direct(x) else {
        return unsupported("with indices, its padding can be at most half its kernel");
    };
    let both = node.graph().apply_all(Op::MaxPoolWithIndices { windows }, &[x])?;
    let (spatial, mut pixels) = (&x.sizes[2..], node.cast(both[1], I64)?);
    if is_column_major {
        let place = |pixel: usize| {
            (0..spatial.len())
                .map(|at| pixel / count(&spatial[at + 1..]) % spatial[at] * count(&spatial[..at]))
                .sum::<usize>()
        };
        pixels = node.take(node.list(count(spatial), |pixel| place(pixel) as i64)?, 0, pixels)?;
    }
    let planes = node.list(count(&x.sizes[..2]), |at| (at * count(spatial)) as i64)?;
    let planes = node.reshape(planes, &x.sizes.ending_in(&vec![1; spatial.len()]))?;
    Ok(vec![node.cast(both[0], given.dtype)?, node.add(pixels, planes)?])
}

pub fn max_unpool(node: &Node<'_, '_>) -> Outcome<Value> {
    let x = node.at_least(0, 3)?;
    let (windows, _) = listed(
        node,
        &x.sizes[2..],
        &sizes(required("kernel_shape", node.ints("kernel_shape")?)?)?,
    )?;
    let spatial = windows
        .iter()
        .zip(&x.sizes[2..])
        .map(|(window, &size)| window.transposed_size(size).unwrap_or(0));
    let own = x.sizes.ending_in(&Vec::from_iter(spatial));
    let is_natural =
        node.optional_constant(2)?.map(sizes).transpose()?.is_none_or(|wanted| wanted == *own);
    need(is_natural, "runtimes do not agree on what its indices mean with this `output_shape`")?;
    node.scatter_rows(node.full(x.dtype, 0.0, &own)?, 1, node.input(1)?, x, false)
}

/// The `p`th root of the `sums` of the powers of the magnitudes.
fn lp_norm(
    node: &Node<'_, '_>,
    x: Value,
    sums: impl FnOnce(Value) -> Outcome<Value>,
) -> Outcome<Value> {
    let p = node.positive("p", Some(2))? as f64;
    node.pow(sums(node.pow(node.unary(Unary::Abs, x)?, p)?)?, 1.0 / p)
}

pub fn lp_pool(node: &Node<'_, '_>) -> Outcome<Value> {
    lp_norm(node, node.at_least(0, 3)?, |x| Pool::new(node, x)?.sums(node, x))
}

fn pixels(x: Value) -> Axes {
    (2..x.sizes.len()).collect()
}

pub fn global_lp_pool(node: &Node<'_, '_>) -> Outcome<Value> {
    lp_norm(node, node.at_least(0, 2)?, |x| node.sum(x, &pixels(x)))
}

pub fn global_average_pool(node: &Node<'_, '_>) -> Outcome<Value> {
    node.at_least(0, 2).and_then(|x| node.mean(x, &pixels(x)))
}

pub fn global_max_pool(node: &Node<'_, '_>) -> Outcome<Value> {
    node.at_least(0, 2).and_then(|x| node.reduce(Reduction::Max, x, &pixels(x)))
}

pub fn col2im(node: &Node<'_, '_>) -> Outcome<Value> {
    let spatial = sizes(node.constant(1)?)?;
    let (windows, _) = listed(node, &spatial, &sizes(node.constant(2)?)?)?;
    node.op(Op::Fold { windows, sizes: axes(&spatial)? }, &[node.input(0)?])
}
