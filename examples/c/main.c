/* Runs two models in one arena, and compares their outputs with TFLite Micro's. `check` builds it. */
#include "board.h"
#include "camera.h"
#include "listener.h"

#define LARGER(a, b) ((a) > (b) ? (a) : (b))

static uint8_t arena[LARGER(CAMERA_ARENA_BYTES, LISTENER_ARENA_BYTES)];
static uint8_t state[LISTENER_STATE_BYTES];

/* In `files.s`. */
extern const int8_t image[], image_scores[], sound_scores[];
extern const float sound[];
extern const uint8_t listener_weights[];

static void classify_an_image(void) {
    camera_model camera;
    CHECK(camera_init(&camera, arena, sizeof arena) == CAMERA_OK);

    int8_t *input = camera_input(&camera);
    for (size_t i = 0; i < CAMERA_INPUT_LEN; i++) input[i] = image[i];
    CHECK(camera_run(&camera) == CAMERA_OK);
    const int8_t *scores = camera_output(&camera);

    for (size_t i = 0; i < CAMERA_OUTPUT_LEN; i++) CHECK(scores[i] == image_scores[i]);
    CHECK(camera_output_scale(&camera) > 0 && camera_self_test(&camera));
    CHECK(camera_init(&camera, arena + 1, camera_arena_bytes()) == CAMERA_OK && camera_self_test(&camera));
    CHECK(camera_init(&camera, arena, 100) == CAMERA_TOO_SMALL);
}

/* This one has state, and weights that are not linked in. It runs a step at a time. */
static void follow_a_stream(void) {
    listener_model listener;
    CHECK(listener_init(&listener, arena, sizeof arena, state, sizeof state, arena, sizeof arena) == LISTENER_NO_WEIGHTS);
    CHECK(listener_init(&listener, arena, sizeof arena, state, sizeof state, listener_weights, 100) == LISTENER_DAMAGED_WEIGHTS);
    CHECK(listener_init(&listener, arena, sizeof arena, state, sizeof state, listener_weights, LISTENER_WEIGHT_BYTES) == LISTENER_OK);
    CHECK(listener_output_0_scale(&listener) == 1.0f / 256 && listener_output_0_zero_point(&listener) == -128);

    for (size_t run = 0; run < 8; run++) {
        if (run == 4) listener_reset(&listener);
        for (size_t i = 0; i < LISTENER_INPUT_LEN; i++) listener_input(&listener)[i] = sound[run % 4 * LISTENER_INPUT_LEN + i];
        size_t pauses = 0;
        while (listener_advance(&listener, 1) == LISTENER_UNFINISHED) pauses++;
        CHECK(pauses > 5);
        for (size_t i = 0; i < LISTENER_OUTPUT_0_LEN; i++) {
            CHECK(listener_output_0(&listener)[i] == sound_scores[run % 4 * LISTENER_OUTPUT_0_LEN + i]);
        }
    }
}

int main(void) {
    classify_an_image();
    follow_a_stream();
    print("both models have TFLite Micro's outputs\n");
    return 0;
}
