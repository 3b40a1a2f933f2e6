/* Runs the program on the stored inputs, and compares its outputs with those of lowerlab's reference. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

typedef struct {
  int32_t position;       /* -1 ends the list */
  const char *name;
  const char *expected;   /* null if the reference has no answer */
  const char *tolerances; /* for floats: a double for each element, saying how far it may be off */
  size_t answers;         /* for other types: how many results `expected` holds; an element may match any */
} expectation;

#include "test_case.h"

/* A float with a sign, an exponent and a fraction. Sizes past `largest` are NaN, unless their fraction is 0. */
static double from_bits(int bits, int width, int fraction_bits, int bias, int largest) {
  int sign = 1 << (width - 1), one = 1 << fraction_bits, size = bits & (sign - 1);
  int exponent = size >> fraction_bits, fraction = size & (one - 1);
  double finite = ldexp(exponent ? one + fraction : fraction, (exponent ? exponent : 1) - bias - fraction_bits);
  double value = size <= largest ? finite : fraction ? NAN : INFINITY;
  return bits & sign ? -value : value;
}

static double element(const void *data, int32_t dtype, size_t i) {
  uint8_t byte = ((const uint8_t *)data)[i];
  switch (dtype) {
    case LOWERLAB_INT8: return ((const int8_t *)data)[i];
    case LOWERLAB_INT16: return ((const int16_t *)data)[i];
    case LOWERLAB_INT32: return ((const int32_t *)data)[i];
    case LOWERLAB_INT64: return (double)((const int64_t *)data)[i];
    case LOWERLAB_UINT16: return ((const uint16_t *)data)[i];
    case LOWERLAB_UINT32: return ((const uint32_t *)data)[i];
    case LOWERLAB_UINT64: return (double)((const uint64_t *)data)[i];
    case LOWERLAB_FLOAT16: return from_bits(((const uint16_t *)data)[i], 16, 10, 15, 0x7bff);
    case LOWERLAB_FLOAT32: return ((const float *)data)[i];
    case LOWERLAB_FLOAT64: return ((const double *)data)[i];
    case LOWERLAB_BFLOAT16: return from_bits(((const uint16_t *)data)[i], 16, 7, 127, 0x7f7f);
    case LOWERLAB_FLOAT8_E4M3FN: return from_bits(byte, 8, 3, 7, 0x7e);
    case LOWERLAB_FLOAT8_E4M3FNUZ: return byte == 0x80 ? NAN : from_bits(byte, 8, 3, 8, 0x7f);
    case LOWERLAB_FLOAT8_E5M2: return from_bits(byte, 8, 2, 15, 0x7b);
    case LOWERLAB_FLOAT8_E5M2FNUZ: return byte == 0x80 ? NAN : from_bits(byte, 8, 2, 16, 0x7f);
    case LOWERLAB_FLOAT8_E8M0FNU: return byte == 0xff ? NAN : ldexp(1, byte - 127);
    case LOWERLAB_FLOAT4_E2M1FN: return from_bits(byte, 4, 1, 1, 7);
    case LOWERLAB_INT4: return ((byte & 15) ^ 8) - 8;
    default: return byte;
  }
}

static int is_close(double got, double wanted, double tolerance) {
  double gap = fabs(got - wanted);
  return got == wanted || (isnan(got) && isnan(wanted)) || (isfinite(gap) && gap <= tolerance);
}

static int is_right(lowerlab_runtime *runtime, const lowerlab_argument *output, const expectation *it) {
  if (!it->expected) {
    printf("%s: NOT CHECKED, since the reference has no answer for it (see README.md)\n", it->name);
    return 0;
  }
  size_t count = lowerlab_count(output), width = lowerlab_element_bytes(output->dtype), wrong = 0;
  char *got = malloc(count * width + 1), *wanted = lowerlab_read_file(it->expected, it->answers * count * width);
  double *tolerances = it->tolerances ? lowerlab_read_file(it->tolerances, count * sizeof(double)) : NULL;
  int ready = got && wanted && (tolerances || !it->tolerances) && lowerlab_read(runtime, output, got) == 0;
  for (size_t i = 0; ready && i < count; i++) {
    double value = element(got, output->dtype, i), answer = element(wanted, output->dtype, i);
    int matches = tolerances && is_close(value, answer, tolerances[i]);
    for (size_t k = 0; k < it->answers; k++) {
      matches |= memcmp(got + i * width, wanted + (k * count + i) * width, width) == 0;
    }
    if (!matches && !wrong++) printf("%s: element %zu is %.17g, and should be %.17g\n", it->name, i, value, answer);
  }
  if (wrong) printf("%s: WRONG in %zu of %zu elements\n", it->name, wrong, count);
  else if (ready) printf("%s: all %zu elements are right\n", it->name, count);
  free(got), free(wanted), free(tolerances);
  return ready && !wrong;
}

int main(void) {
  lowerlab_argument arguments[MODEL_ARGUMENT_COUNT + 1]; /* C has no empty arrays */
  lowerlab_runtime *runtime = lowerlab_open("kernels.cl");
  if (!runtime) return EXIT_FAILURE;
  int ran = lowerlab_load(runtime, model_constants, arguments) == 0 &&
            lowerlab_load(runtime, test_arguments, arguments) == 0 &&
            lowerlab_call(runtime, MODEL_ENTRY, arguments, MODEL_ARGUMENT_COUNT) == 0;
  int passed = ran;
  for (const expectation *it = test_expectations; ran && it->position >= 0; it++) {
    passed &= is_right(runtime, &arguments[it->position], it);
  }
  lowerlab_close(runtime);
  puts(passed ? "PASSED" : "FAILED");
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
