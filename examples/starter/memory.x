/* QEMU's mps2-an386, cut down to a small Cortex-M4. Put your chip's addresses and sizes here. */
MEMORY {
  FLASH : ORIGIN = 0x00000000, LENGTH = 256K
  RAM   : ORIGIN = 0x20000000, LENGTH = 64K
}
