// The stand-in driver, with what a traced program calls and a little of cuBLAS.

// These are replaced below.
#define cuLaunchKernel shared_cuLaunchKernel
#define cuMemAllocAsync shared_cuMemAllocAsync
#define cuMemFreeAsync shared_cuMemFreeAsync
#define cuMemcpyHtoDAsync_v2 shared_cuMemcpyHtoDAsync_v2
#define cuMemcpyDtoHAsync_v2 shared_cuMemcpyDtoHAsync_v2
#define cuModuleGetFunction shared_cuModuleGetFunction
#define cuStreamEndCapture shared_cuStreamEndCapture
#define cuCtxGetDevice shared_cuCtxGetDevice
#define cuStreamGetCaptureInfo_v2 shared_cuStreamGetCaptureInfo_v2
#define cuPointerGetAttributes shared_cuPointerGetAttributes
#define cuGraphKernelNodeGetParams_v2 shared_cuGraphKernelNodeGetParams_v2
#include "../support/stand_in/driver.c"
#undef cuLaunchKernel
#undef cuMemAllocAsync
#undef cuMemFreeAsync
#undef cuMemcpyHtoDAsync_v2
#undef cuMemcpyDtoHAsync_v2
#undef cuModuleGetFunction
#undef cuStreamEndCapture
#undef cuCtxGetDevice
#undef cuStreamGetCaptureInfo_v2
#undef cuPointerGetAttributes
#undef cuGraphKernelNodeGetParams_v2

enum { OUT_OF_MEMORY = 2, CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901 };

__attribute__((constructor)) static void be_an_h100(void) {
  setenv("STAND_IN_ARCHITECTURE", "90", 1);
  setenv("STAND_IN_MULTIPROCESSORS", "132", 1);
  setenv("STAND_IN_DRIVER", "13000", 1);
}

int cuCtxGetDevice(int* device) { return *device = 0; }

static int run(Object* stream, char* text) {
  REQUIRE(!stream->first, "the stream is capturing");
  stream->turn = ++issued;
  return NOTE("stream %d: %s", stream->number, text), 0;
}

// Memory

uint64_t stand_in_allocated, stand_in_capacity = -1;

int cuMemAllocAsync(uint64_t* address, size_t bytes, Object* stream) {
  REQUIRE(!stream->first, "the stream is capturing");
  if (stand_in_allocated + bytes > stand_in_capacity) return OUT_OF_MEMORY;
  stand_in_allocated += bytes;
  return shared_cuMemAllocAsync(address, bytes, stream);
}

int cuMemFreeAsync(uint64_t address, Object* stream) {
  REQUIRE(!stream->first && holder_of(address, 1), "the stream is capturing, or this is not allocated");
  stand_in_allocated -= holder_of(address, 1)->bytes;
  return shared_cuMemFreeAsync(address, stream);
}

int cuPointerGetAttributes(unsigned count, int* wanted, unsigned** answers, uint64_t address) {
  // The second attribute is the memory's type, and the second type is the device's.
  while (count--) *answers[count] = wanted[count] == 2 && holder_of(address, 1) ? 2 : 0;
  return 0;
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, Object* stream) {
  return run(stream, format("upload %zu bytes", bytes));
}

int cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, Object* stream) {
  return memset(to, 0, bytes), run(stream, "download");
}

// Kernels

int cuModuleGetFunction(Object** function, Object* module, const char* name) {
  return shared_cuModuleGetFunction(function, module, name) ?: ((*function)->owner = module, 0);
}

int cuFuncGetModule(Object** module, Object* function) { return *module = function->owner, 0; }

int cuLaunchKernel(Object* function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned threads_y,
                   unsigned threads_z, unsigned shared, Object* stream, void** arguments) {
  if (threads > 1024) return INVALID_VALUE;
  ALIVE(function->owner, MODULE);
  LaunchConfig config = {{x, y, z}, {threads, threads_y, threads_z}, shared, stream};
  return cuLaunchKernelEx(&config, function, arguments);
}

// Code that goes round the hooks. A capture holds one of its kernels at most.

static Object* foreign_kernel;
static uint64_t foreign_arguments[2];
static int is_invalidated;

int stand_in_launch(Object* function, uint64_t address, uint64_t number, Object* stream) {
  foreign_kernel = function, foreign_arguments[0] = address, foreign_arguments[1] = number;
  void* arguments[] = {&address, &number};
  return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments);
}

int cuGraphKernelNodeGetParams_v2(Object* node, Kernel* kernel) {
  static void* arguments[] = {foreign_arguments, foreign_arguments + 1};
  REQUIRE(node->owner->count == 1, "the capture has several nodes");
  return *kernel = (Kernel){foreign_kernel, {1, 1, 1}, {1, 1, 1}, 0, arguments}, 0;
}

int stand_in_call_host(Object* stream) { return add(&(Object*){0}, stream->first, HOST, "host"); }
int stand_in_wait(Object* stream) { return stream->first ? is_invalidated = 1, CAPTURE_UNSUPPORTED : 0; }

int cuStreamGetCaptureInfo_v2(Object* stream, int* status, void* id, void* graph, void* nodes, size_t* count) {
  *status = stream->first ? 1 + is_invalidated : 0;
  return *count = stream->first && stream->first->count, 0;
}

int cuStreamEndCapture(Object* stream, Object** graph) {
  shared_cuStreamEndCapture(stream, graph);
  return is_invalidated ? is_invalidated = 0, CAPTURE_INVALIDATED : 0;
}

// cuBLAS. A product is one kernel, whose number is `alpha`.

typedef struct { Object *stream, *kernel; int calls; } Handle;

int cublasGetStream_v2(Handle* handle, Object** stream) { return *stream = handle->stream, 0; }
int cublasSetStream_v2(Handle* handle, Object* stream) { return handle->stream = stream, 0; }
int cublasSetWorkspace_v2(Handle* handle, uint64_t address, size_t bytes) { return 0; }
int cublasGetPointerMode_v2(Handle* handle, int* mode) { return *mode = 0; }
int cublasGetMathMode(Handle* handle, int* mode) { return *mode = 0; }
int cublasGetAtomicsMode(Handle* handle, int* mode) { return *mode = 0; }
int cublasGetSmCountTarget(Handle* handle, int* count) { return *count = 0; }

int cublasSgemv_v2(Handle* handle, int op, int m, int n, float* alpha, uint64_t matrix) {
  handle->calls++;
  return m < 0 ? 7 : stand_in_launch(handle->kernel, matrix, *alpha, handle->stream);
}
