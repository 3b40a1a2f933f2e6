/* What a program compiled by lowerlab calls, and the small runtime that answers it. */
#ifndef LOWERLAB_H
#define LOWERLAB_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The ABI. host.o relies on these numbers and layouts. */

enum { LOWERLAB_HOST, LOWERLAB_DEVICE };

enum {
  LOWERLAB_BOOL,
  LOWERLAB_INT8, LOWERLAB_INT16, LOWERLAB_INT32, LOWERLAB_INT64,
  LOWERLAB_UINT8, LOWERLAB_UINT16, LOWERLAB_UINT32, LOWERLAB_UINT64,
  LOWERLAB_FLOAT16, LOWERLAB_FLOAT32, LOWERLAB_FLOAT64,
  LOWERLAB_BFLOAT16,
  LOWERLAB_FLOAT8_E4M3FN, LOWERLAB_FLOAT8_E4M3FNUZ, LOWERLAB_FLOAT8_E5M2, LOWERLAB_FLOAT8_E5M2FNUZ,
  LOWERLAB_FLOAT8_E8M0FNU,
  LOWERLAB_FLOAT4_E2M1FN, LOWERLAB_INT4, LOWERLAB_UINT4 /* each in the lower half of a byte */
};

typedef struct {
  void *data;            /* an address on the host, or a cl_mem on the device; dense and row-major */
  const int64_t *shape;
  int32_t rank;          /* -1 for a scalar, which is always on the host */
  int32_t dtype;
  int32_t memory;
} lowerlab_argument;

typedef struct lowerlab_runtime lowerlab_runtime;
struct lowerlab_runtime {
  void *(*allocate)(lowerlab_runtime *self, int32_t memory, int64_t bytes, int32_t line);
  void (*free)(lowerlab_runtime *self, int32_t memory, void *buffer);
  int32_t (*launch)(lowerlab_runtime *self, void *context, int32_t site, const char *kernel, const char *layout,
                    const uint64_t *slots, int64_t groups_x, int64_t groups_y, int64_t groups_z,
                    int64_t items_x, int64_t items_y, int64_t items_z);
  void (*fail)(lowerlab_runtime *self, const char *message, int32_t line);
  int32_t (*copy)(lowerlab_runtime *self, void *context, int32_t to_memory, void *to, int32_t from_memory, void *from,
                  int64_t bytes, const char *name, int32_t line);
  int32_t (*call_library)(lowerlab_runtime *self, void *context, int32_t site, const char *routine,
                          const uint64_t *slots);
  void (*parallel_for)(lowerlab_runtime *self, void (*task)(void *captured, int64_t first, int64_t stop),
                       void *captured, int64_t first, int64_t stop);
};

typedef int32_t lowerlab_entry(lowerlab_runtime *runtime, const lowerlab_argument *arguments, int32_t argument_count,
                               void *context);

/* The runtime. A function that fails says why on stderr, and returns null or non-zero. One thread at a time. */

typedef struct {
  int32_t position;      /* among the entry's arguments; -1 ends a list */
  const char *file;      /* its elements, in the host's byte order; null for zeros */
  lowerlab_argument description;
} lowerlab_stored;

/* Builds the kernels on a GPU if there is one, or on the device whose name contains $LOWERLAB_DEVICE. */
lowerlab_runtime *lowerlab_open(const char *kernels_path);

/* Calls the program and waits for its kernels. */
int lowerlab_call(lowerlab_runtime *runtime, lowerlab_entry *entry, const lowerlab_argument *arguments, int32_t count);

/* Gives a described argument memory of its own, holding a copy of `elements`. */
int lowerlab_write(lowerlab_runtime *runtime, lowerlab_argument *argument, const void *elements);

/* Copies an argument's elements out, from whichever memory they are in. */
int lowerlab_read(lowerlab_runtime *runtime, const lowerlab_argument *argument, void *elements);

/* Reads each file of the list into its place among the arguments. */
int lowerlab_load(lowerlab_runtime *runtime, const lowerlab_stored *list, lowerlab_argument *arguments);

/* Frees the runtime and all the memory that it has handed out. */
void lowerlab_close(lowerlab_runtime *runtime);

size_t lowerlab_count(const lowerlab_argument *argument);
size_t lowerlab_element_bytes(int32_t dtype);

/* A whole file in memory from malloc, with a zero after it. It must be `bytes` long, unless that is SIZE_MAX. */
void *lowerlab_read_file(const char *path, size_t bytes);

#ifdef __cplusplus
}
#endif
#endif
