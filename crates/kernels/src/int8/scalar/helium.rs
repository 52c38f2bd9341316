//! The microkernels for Helium, the vectors of the Cortex-M52, M55 and M85.
//!
//! `vmladava` adds sixteen products to an even register. A loop from `dlstp` to `letp` turns off the lanes past its count, so rows need
//! no packing. `vld2` parts the two columns that lie together in the weights.

use core::arch::{asm, naked_asm};

use super::{Microkernel, Product, RELU, RESIDUAL, Rows, Runs, TWICE, UNIFORM, Windows};

pub const ROWS: usize = 1;
pub const TERM_BYTES: usize = 0;
pub const CHANNELS: usize = 8;

pub const ONE_ROW: Microkernel = Microkernel { rows: 1, pack: None, multiply: multiply::<ROWS> };
pub const UNROLLED: Microkernel = ONE_ROW;
pub const COMPACT: Microkernel = ONE_ROW;

/// A function's body.
macro_rules! body {
    ($($rest:tt)*) => {
        naked_asm!(env!("CPU_DIRECTIVE"), "push {{r4-r11, lr}}", $($rest)*)
    };
}

/// One row by four columns.
#[unsafe(naked)]
unsafe extern "C" fn multiply<const ROWS: usize>(
    job: *const Product,
    weights: *const i32,
    bias: *const i32,
    columns: usize,
) {
    body!(
        "    ldm r0, {{r9-r11}}",
        "    mov r12, r1",
        "    mov r7, r2",
        "    add r8, r11, r3, lsl #2",
        "    lsl r10, #3",
        "2:  ldm r7!, {{r0, r2, r4, r6}}",
        "    mov r1, r9",
        "    mov r3, r12",
        "    add r5, r12, r10, lsl #1",
        "    add r12, r12, r10, lsl #2",
        "    dlstp.8 lr, r10",
        "3:  vldrb.8 q0, [r1], #16",
        "    vld20.32 {{q1, q2}}, [r3]",
        "    vld21.32 {{q1, q2}}, [r3]!",
        "    vmladava.s8 r0, q0, q1",
        "    vmladava.s8 r2, q0, q2",
        "    vld20.32 {{q1, q2}}, [r5]",
        "    vld21.32 {{q1, q2}}, [r5]!",
        "    vmladava.s8 r4, q0, q1",
        "    vmladava.s8 r6, q0, q2",
        "    letp lr, 3b",
        "    stm r11!, {{r0, r2, r4, r6}}",
        "    cmp r11, r8",
        "    blo 2b",
        "    pop {{r4-r11, pc}}"
    )
}

/// Eight channels at a time, with the sums of the even ones in q0 and those of the odd ones in q1.
#[unsafe(naked)]
pub unsafe extern "C" fn windows<const UNROLL: usize>(
    job: *const Windows,
    windows: *const *const i8,
    count: usize,
) {
    body!(
        "    vpush {{d8, d9}}",
        "    add r2, r1, r2, lsl #2",
        "    ldm r0, {{r3-r9}}",
        "    add r12, r7, r5",
        "    push {{r2, r5, r6}}",
        "2:  ldr r0, [r1], #4",
        "    ldrd r5, r6, [sp, #4]",
        "3:  vld20.32 {{q0, q1}}, [r6]",
        "    vld21.32 {{q0, q1}}, [r6]!",
        "    mov r2, r3",
        "    dls lr, r4",
        "4:  ldrd r10, r11, [r2], #8",
        "    add r7, r10, r0",
        "    vldrb.s16 q2, [r7]",
        "    add r7, r11, r5",
        "    vldrb.s16 q3, [r7]",
        "    vsub.i16 q2, q2, r8",
        "    vmullb.s16 q4, q2, q3",
        "    vadd.i32 q0, q0, q4",
        "    vmullt.s16 q4, q2, q3",
        "    vadd.i32 q1, q1, q4",
        "    le lr, 4b",
        "    vst20.32 {{q0, q1}}, [r9]",
        "    vst21.32 {{q0, q1}}, [r9]!",
        "    adds r0, #8",
        "    adds r5, #8",
        "    cmp r5, r12",
        "    bne 3b",
        "    ldr r2, [sp]",
        "    cmp r1, r2",
        "    bne 2b",
        "    add sp, #12",
        "    vpop {{d8, d9}}",
        "    pop {{r4-r11, pc}}"
    )
}

/// Four columns at a time. These loads can widen, and this store narrow, only from the low registers.
#[unsafe(naked)]
pub unsafe extern "C" fn requantize<const KIND: usize>(
    job: *const Rows,
    outs: *const *mut i8,
    count: usize,
) {
    body!(
        "    add r12, r1, r2, lsl #2",
        "    ldm r0, {{r3-r11}}",
        "    lsrs r6, #2",
        "    .if {uniform}",
        "        vldrw.32 q2, [r7]",
        "        vldrw.32 q3, [r8]",
        "    .elseif {residual}",
        "        vdup.32 q3, r11",
        "        ldr r11, [r0, #36]",
        "    .elseif !{twice}",
        "        asr r9, #16",
        "    .endif",
        "2:  ldr r2, [r1], #4",
        "    add r2, r5",
        "    .if {residual}",
        "        push {{r1}}",
        "        add r1, r2, r11",
        "    .endif",
        "    .if !{uniform}",
        "        ldrd r7, r8, [r0, #16]",
        "    .endif",
        "    dls lr, r6",
        "3:  vldrw.32 q0, [r3], #16",
        "    .if {twice}",
        "        .if !{uniform}",
        "            vldrw.32 q2, [r7], #16",
        "        .endif",
        "        vrmulh.s32 q1, q0, q2",
        "        .if !{uniform}",
        "            vldrw.32 q3, [r8], #16",
        "        .endif",
        "        vadd.i32 q0, q0, q1",
        "        .if !{relu}",
        "            vshr.s32 q1, q0, #31",
        "            vadd.i32 q0, q0, q1",
        "        .endif",
        "        vneg.s32 q0, q0",
        "        vrmulh.s32 q0, q0, q3",
        "        vadd.i32 q0, q0, r9",
        "    .else",
        "        vldrh.u32 q1, [r7], #8",
        "        vmul.i32 q1, q1, r10",
        "        vrmulh.s32 q0, q0, q1",
        "        .if {residual}",
        "            vldrb.s32 q1, [r1], #4",
        "            vmlas.s32 q1, q3, r9",
        "            vshr.s32 q1, q1, #16",
        "            vadd.i32 q0, q0, q1",
        "        .else",
        "            vadd.i32 q0, q0, r9",
        "        .endif",
        "    .endif",
        "    vqmovnb.s32 q0, q0",
        "    vqmovnb.s16 q0, q0",
        "    vstrb.32 q0, [r2], #4",
        "    le lr, 3b",
        "    .if {residual}",
        "        pop {{r1}}",
        "    .endif",
        "    add r3, r4",
        "    cmp r1, r12",
        "    bne 2b",
        "    pop {{r4-r11, pc}}",
        twice = const KIND & TWICE,
        residual = const KIND & RESIDUAL,
        uniform = const KIND & UNIFORM,
        relu = const KIND & RELU
    )
}

#[inline(never)]
pub unsafe extern "C" fn copy(job: *const Runs, from: *const i8, to: *mut i8) {
    // SAFETY: the caller vouches for the runs.
    unsafe {
        asm!(
        "    ldm r0, {{r0, r3-r5}}",
        "2:  mov r8, r1",
        "    mov r12, r2",
        "    dlstp.8 lr, r3",
        "3:  vldrb.8 q0, [r8], #16",
        "    vstrb.8 q0, [r12], #16",
        "    letp lr, 3b",
        "    add r1, r4",
        "    add r2, r5",
        "    subs r0, #1",
        "    bne 2b",
        inout("r0") job => _, inout("r1") from => _, inout("r2") to => _, out("r3") _, out("r4") _, out("r5") _, out("r8") _, out("r12") _, out("lr") _, out("s0") _, out("s1") _, out("s2") _, out("s3") _,  options(nostack))
    }
}
