/* The device, over OpenCL 1.2. The host program's device context is the command queue. */
#define CL_TARGET_OPENCL_VERSION 120
#ifdef __APPLE__
#include <OpenCL/opencl.h>
#else
#include <CL/cl.h>
#endif

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"
#include "model.h"

enum { MOST_LISTED = 32 };

struct device {
  cl_context context;
  cl_command_queue queue;
  cl_program program;
  cl_kernel kernels[MODEL_LAUNCH_SITES + 1]; /* each made at its first launch; C has no empty arrays */
};

static int failed(cl_int status, const char *action) {
  if (status != CL_SUCCESS) fprintf(stderr, "lowerlab: OpenCL answers %d to: %s\n", (int)status, action);
  return status != CL_SUCCESS;
}

static cl_device_id choose_device(void) {
  const char *wanted = getenv("LOWERLAB_DEVICE");
  cl_platform_id platforms[MOST_LISTED];
  cl_device_id devices[MOST_LISTED], first = NULL;
  cl_uint platform_count = 0, count;
  clGetPlatformIDs(MOST_LISTED, platforms, &platform_count);
  for (cl_uint p = 0; p < platform_count && p < MOST_LISTED; p++) {
    if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST_LISTED, devices, &count) != CL_SUCCESS) continue;
    for (cl_uint d = 0; d < count && d < MOST_LISTED; d++) {
      char name[256] = "";
      cl_device_type type = 0;
      clGetDeviceInfo(devices[d], CL_DEVICE_NAME, sizeof name - 1, name, NULL);
      clGetDeviceInfo(devices[d], CL_DEVICE_TYPE, sizeof type, &type, NULL);
      if (wanted && !strstr(name, wanted)) continue;
      if ((type & CL_DEVICE_TYPE_GPU) && !(type & CL_DEVICE_TYPE_CPU)) return devices[d]; /* a simulator is both */
      if (!first) first = devices[d];
    }
  }
  if (!first) fprintf(stderr, "lowerlab: there is no OpenCL device%s\n", wanted ? " named like $LOWERLAB_DEVICE" : "");
  return first;
}

static int build(device *self, cl_device_id id, const char *path) {
  cl_int status;
  char *source = lowerlab_read_file(path, SIZE_MAX);
  if (!source) return 1;
  if (!*source) { /* a library does all the work */
    free(source);
    return 0;
  }
  self->program = clCreateProgramWithSource(self->context, 1, (const char **)&source, NULL, &status);
  free(source);
  if (failed(status, "read the kernels")) return 1;

  cl_device_fp_config floats = 0;
  clGetDeviceInfo(id, CL_DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats, NULL);
  int exact = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  const char *options = exact ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
  if (!failed(clBuildProgram(self->program, 1, &id, options, NULL, NULL), "build the kernels")) return 0;

  size_t length = 0;
  clGetProgramBuildInfo(self->program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &length);
  char *log = calloc(length + 1, 1);
  if (log && !clGetProgramBuildInfo(self->program, id, CL_PROGRAM_BUILD_LOG, length, log, NULL)) fputs(log, stderr);
  free(log);
  return 1;
}

device *device_open(const char *kernels_path) {
  cl_int status;
  cl_device_id id = choose_device();
  device *self = id ? calloc(1, sizeof *self) : NULL;
  if (!self) return NULL;
  self->context = clCreateContext(NULL, 1, &id, NULL, NULL, &status);
  if (status == CL_SUCCESS) self->queue = clCreateCommandQueue(self->context, id, 0, &status);
  if (failed(status, "open the device") || (MODEL_LAUNCH_SITES > 0 && build(self, id, kernels_path))) {
    device_close(self);
    return NULL;
  }
  return self;
}

void device_close(device *self) {
  for (int site = 0; site < MODEL_LAUNCH_SITES; site++) {
    if (self->kernels[site]) clReleaseKernel(self->kernels[site]);
  }
  if (self->program) clReleaseProgram(self->program);
  if (self->queue) clReleaseCommandQueue(self->queue);
  if (self->context) clReleaseContext(self->context);
  free(self);
}

void *device_queue(device *self) { return self->queue; }

void *device_allocate(device *self, size_t bytes) {
  return clCreateBuffer(self->context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
}

/* The driver keeps the memory until the kernels that use it have run. */
void device_free(void *buffer) { clReleaseMemObject(buffer); }

int device_launch(device *self, void *queue, int32_t site, const char *name, const char *layout,
                  const uint64_t *slots, const size_t global_size[3], const size_t group_size[3]) {
  cl_int status = CL_SUCCESS;
  if (!self->kernels[site]) self->kernels[site] = clCreateKernel(self->program, name, &status);
  cl_kernel kernel = self->kernels[site];
  for (cl_uint i = 0; layout[i] && status == CL_SUCCESS; i++) {
    status = clSetKernelArg(kernel, i, layout[i] == 'b' ? sizeof(cl_mem) : (size_t)(layout[i] - '0'), &slots[i]);
  }
  if (status == CL_SUCCESS) {
    status = clEnqueueNDRangeKernel(queue, kernel, 3, NULL, global_size, group_size, 0, NULL, NULL);
  }
  return failed(status, name);
}

int device_copy(void *queue, int32_t to_memory, void *to, int32_t from_memory, void *from, size_t bytes) {
  if (from_memory == LOWERLAB_HOST) {
    return failed(clEnqueueWriteBuffer(queue, to, CL_TRUE, 0, bytes, from, 0, NULL, NULL), "copy to the device");
  }
  if (to_memory == LOWERLAB_HOST) {
    return failed(clEnqueueReadBuffer(queue, from, CL_TRUE, 0, bytes, to, 0, NULL, NULL), "copy to the host");
  }
  return failed(clEnqueueCopyBuffer(queue, from, to, 0, 0, bytes, 0, NULL, NULL), "copy on the device");
}

int device_finish(void *queue) { return failed(clFinish(queue), "run the kernels"); }
