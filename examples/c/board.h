/* What a Cortex-M in QEMU offers. Your chip's SDK takes its place. */
#pragma once

void print(const char *text);
_Noreturn void finish(int status);

#define CHECK(condition) ((condition) ? (void)0 : (print("failed: " #condition "\n"), finish(1)))
