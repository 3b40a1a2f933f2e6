/* The table of functions that the host program calls, and helpers for whoever calls the host program. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"
#if MODEL_USES_DEVICE
#include "device.h"
#endif

/* A program that fails frees nothing, so the runtime keeps a list of what is allocated, newest first. */
typedef struct block {
  void *data;
  int32_t memory;
  struct block *older;
} block;

typedef struct {
  lowerlab_runtime table; /* first, so that a pointer to it is a pointer to all this */
  struct device *device;
  void *context;
  block *blocks;
} session;

static void fail(lowerlab_runtime *runtime, const char *message, int32_t line) {
  (void)runtime;
  fprintf(stderr, line ? "lowerlab: %s (line %d of the program)\n" : "lowerlab: %s\n", message, (int)line);
}

static void *allocate(lowerlab_runtime *runtime, int32_t memory, int64_t bytes, int32_t line) {
  session *self = (session *)runtime;
  size_t size = bytes > 0 ? (size_t)bytes : 1; /* OpenCL has no empty buffers */
  block *fresh = bytes <= PTRDIFF_MAX ? calloc(1, sizeof *fresh) : NULL;
  if (fresh && memory == LOWERLAB_HOST) fresh->data = malloc(size);
#if MODEL_USES_DEVICE
  if (fresh && memory == LOWERLAB_DEVICE) fresh->data = device_allocate(self->device, size);
#endif
  if (!fresh || !fresh->data) {
    free(fresh);
    fail(runtime, "out of memory", line);
    return NULL;
  }
  *fresh = (block){fresh->data, memory, self->blocks};
  self->blocks = fresh;
  return fresh->data;
}

static void release(lowerlab_runtime *runtime, int32_t memory, void *data) {
  block **link = &((session *)runtime)->blocks;
  while ((*link)->data != data || (*link)->memory != memory) link = &(*link)->older;
  block *found = *link;
  *link = found->older;
  free(found);
  if (memory == LOWERLAB_HOST) free(data);
#if MODEL_USES_DEVICE
  if (memory == LOWERLAB_DEVICE) device_free(data);
#endif
}

static int32_t copy(lowerlab_runtime *runtime, void *context, int32_t to_memory, void *to, int32_t from_memory,
                    void *from, int64_t bytes, const char *name, int32_t line) {
  (void)runtime, (void)context, (void)to_memory, (void)from_memory, (void)name, (void)line;
  if (bytes <= 0) return 0;
#if MODEL_USES_DEVICE
  if (to_memory == LOWERLAB_DEVICE || from_memory == LOWERLAB_DEVICE) {
    return device_copy(context, to_memory, to, from_memory, from, (size_t)bytes);
  }
#endif
  memmove(to, from, (size_t)bytes);
  return 0;
}

#if MODEL_USES_DEVICE
static int32_t launch(lowerlab_runtime *runtime, void *context, int32_t site, const char *kernel, const char *layout,
                      const uint64_t *slots, int64_t groups_x, int64_t groups_y, int64_t groups_z,
                      int64_t items_x, int64_t items_y, int64_t items_z) {
  const int64_t groups[] = {groups_x, groups_y, groups_z}, items[] = {items_x, items_y, items_z};
  size_t global_size[3], group_size[3];
  for (int axis = 0; axis < 3; axis++) {
    if (groups[axis] <= 0 || items[axis] <= 0) return 0;
    group_size[axis] = (size_t)items[axis];
    global_size[axis] = (size_t)groups[axis] * group_size[axis];
  }
  return device_launch(((session *)runtime)->device, context, site, kernel, layout, slots, global_size, group_size);
}
#endif

/* Without OpenMP, the caller's thread does every part. */
static void parallel_for(lowerlab_runtime *runtime, void (*task)(void *, int64_t, int64_t), void *captured,
                         int64_t first, int64_t stop) {
  const int64_t part = stop > first ? (stop - first) / 1024 + 1 : 1;
  (void)runtime;
#ifdef _OPENMP
#pragma omp parallel for schedule(guided)
#endif
  for (int64_t at = first; at < stop; at += part) task(captured, at, stop - at < part ? stop : at + part);
}

lowerlab_runtime *lowerlab_open(const char *kernels_path) {
  session *self = calloc(1, sizeof *self);
  if (!self) return NULL;
  self->table = (lowerlab_runtime){
      .allocate = allocate, .free = release, .fail = fail, .copy = copy, .parallel_for = parallel_for};
#if MODEL_USES_DEVICE
  if (!(self->device = device_open(kernels_path))) {
    free(self);
    return NULL;
  }
  self->table.launch = launch;
  self->context = device_queue(self->device);
#else
  (void)kernels_path;
#endif
#if MODEL_USES_LIBRARIES
  self->table.call_library = device_call_library;
#endif
  return &self->table;
}

int lowerlab_call(lowerlab_runtime *runtime, lowerlab_entry *entry, const lowerlab_argument *arguments, int32_t count) {
  session *self = (session *)runtime;
  block *before = self->blocks;
  int status = entry(runtime, arguments, count, self->context);
#if MODEL_USES_DEVICE
  status |= device_finish(self->context);
#endif
  while (self->blocks != before) release(runtime, self->blocks->memory, self->blocks->data);
  return status;
}

void lowerlab_close(lowerlab_runtime *runtime) {
  session *self = (session *)runtime;
  while (self->blocks) release(runtime, self->blocks->memory, self->blocks->data);
#if MODEL_USES_DEVICE
  device_close(self->device);
#endif
  free(self);
}

size_t lowerlab_count(const lowerlab_argument *argument) {
  size_t count = 1;
  for (int32_t axis = 0; axis < argument->rank; axis++) count *= (size_t)argument->shape[axis];
  return count;
}

size_t lowerlab_element_bytes(int32_t dtype) {
  static const size_t bytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 2, 1, 1, 1, 1, 1, 1, 1, 1};
  return bytes[dtype];
}

static size_t bytes_of(const lowerlab_argument *argument) {
  return lowerlab_count(argument) * lowerlab_element_bytes(argument->dtype);
}

int lowerlab_write(lowerlab_runtime *runtime, lowerlab_argument *argument, const void *elements) {
  int64_t bytes = (int64_t)bytes_of(argument);
  void *context = ((session *)runtime)->context;
  if (!(argument->data = allocate(runtime, argument->memory, bytes, 0))) return 1;
  return copy(runtime, context, argument->memory, argument->data, LOWERLAB_HOST, (void *)elements, bytes, "", 0);
}

int lowerlab_read(lowerlab_runtime *runtime, const lowerlab_argument *argument, void *elements) {
  int64_t bytes = (int64_t)bytes_of(argument);
  void *context = ((session *)runtime)->context;
  return copy(runtime, context, LOWERLAB_HOST, elements, argument->memory, argument->data, bytes, "", 0);
}

int lowerlab_load(lowerlab_runtime *runtime, const lowerlab_stored *list, lowerlab_argument *arguments) {
  for (; list->position >= 0; list++) {
    size_t bytes = bytes_of(&list->description);
    void *elements = list->file ? lowerlab_read_file(list->file, bytes) : calloc(bytes + 1, 1);
    arguments[list->position] = list->description;
    int status = !elements || lowerlab_write(runtime, &arguments[list->position], elements);
    free(elements);
    if (status) return status;
  }
  return 0;
}

void *lowerlab_read_file(const char *path, size_t bytes) {
  FILE *file = fopen(path, "rb");
  long length = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  char *contents = length >= 0 && (bytes == SIZE_MAX || bytes == (size_t)length) ? calloc((size_t)length + 1, 1) : NULL;
  if (!contents || fseek(file, 0, SEEK_SET) != 0 || fread(contents, 1, (size_t)length, file) != (size_t)length) {
    fprintf(stderr, "lowerlab: %s cannot be read, or has the wrong length\n", path);
    free(contents);
    contents = NULL;
  }
  if (file) fclose(file);
  return contents;
}
