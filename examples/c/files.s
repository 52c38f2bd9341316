@ The arrays that `check` takes from the importer's tests, and the weights that `emit` wrote.
.macro file name, path
    .global \name
    .balign 8
\name: .incbin "\path"
.endm

.section .rodata
file image, "image.bin"
file image_scores, "image_scores.bin"
file sound, "sound.bin"
file sound_scores, "sound_scores.bin"
file listener_weights, "listener/src/model.weights"
