/* What runtime.c needs of a device. A program for the host alone has none. */
#ifndef LOWERLAB_DEVICE_H
#define LOWERLAB_DEVICE_H

#include "lowerlab.h"

typedef struct device device;

device *device_open(const char *kernels_path);
void device_close(device *self);
void *device_queue(device *self);
void *device_allocate(device *self, size_t bytes);
void device_free(void *buffer);

/* These return 0 on success. */
int device_launch(device *self, void *queue, int32_t site, const char *kernel, const char *layout,
                  const uint64_t *slots, const size_t global_size[3], const size_t group_size[3]);
int device_copy(void *queue, int32_t to_memory, void *to, int32_t from_memory, void *from, size_t bytes);
int device_finish(void *queue);

/* In libraries.c, for a program that calls an external library. */
int32_t device_call_library(lowerlab_runtime *runtime, void *context, int32_t site, const char *routine,
                            const uint64_t *slots);

#endif
