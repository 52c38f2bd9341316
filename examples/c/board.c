#include "board.h"

#include <stdint.h>

extern uint32_t stack_top;
int main(void);

static void semihost(uint32_t operation, uintptr_t argument) {
    register uint32_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char *text) { semihost(0x04, (uintptr_t)text); }

_Noreturn void finish(int status) {
    for (;;) semihost(0x18, status ? 0x20023 : 0x20026);
}

/* QEMU loads each section at its address, so there is nothing to copy or to clear. */
static void reset(void) {
    *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; /* turns the FPU on */
    finish(main());
}

static void fault(void) { finish(1); }

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void);
} vectors = {&stack_top, {reset, fault, fault}};
