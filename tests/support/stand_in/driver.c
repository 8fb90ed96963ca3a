// A stand-in for libcuda that checks calls and writes down the ones that matter. It runs no kernel
// and holds no data: every download gives zeros. Use it from one thread at a time.

#include "objects.h"

// Devices and contexts

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int* version) { return *version = setting("STAND_IN_DRIVER"), 0; }
// NVRTC asks for the driver's cache.
int cuGetExportTable(void** table, void* id) { return *table = NULL, NOT_SUPPORTED; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char* name, int room, int device) { return snprintf(name, room, "stand-in"), 0; }

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  switch (attribute) {
    case 16: return *value = setting("STAND_IN_MULTIPROCESSORS"), 0;
    case 39: return *value = 2048, 0;  // threads of a multiprocessor
    case 75: return *value = setting("STAND_IN_ARCHITECTURE") / 10, 0;
    case 76: return *value = setting("STAND_IN_ARCHITECTURE") % 10, 0;
    case 97: return *value = 227 * 1024, 0;  // shared memory of a block
    case 115: return *value = 1, 0;          // memory pools
    default: return INVALID_VALUE;
  }
}

int cuDevicePrimaryCtxRetain(Object** context, int device) {
  static Object* primary;
  return *context = primary = primary ? primary : make(CONTEXT), 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) { return 0; }
int cuCtxGetCurrent(Object** context) { return *context = current, 0; }
int cuCtxSetCurrent(Object* context) { return current = context, 0; }
int cuCtxSynchronize(void) { return finished = issued, 0; }

// Streams and events

int cuStreamCreateWithPriority(Object** stream, unsigned flags, int priority) {
  ENTER;
  *stream = make(STREAM);
  return (*stream)->count = priority, 0;
}

int cuStreamCreate(Object** stream, unsigned flags) { return cuStreamCreateWithPriority(stream, flags, 0); }
int cuStreamGetPriority(Object* stream, int* priority) { return *priority = stream ? stream->count : 0, 0; }
int cuStreamGetGreenCtx(Object* stream, Object** green) { return *green = NULL, 0; }
int cuStreamIsCapturing(Object* stream, int* status) { return *status = stream && stream->first, 0; }

int cuStreamDestroy_v2(Object* stream) {
  ALIVE(stream, STREAM);
  return stream->type = DESTROYED, 0;
}

int cuStreamSynchronize(Object* stream) {
  ENTER;
  ALIVE(stream, STREAM);
  REQUIRE(!stream->first, "the stream is capturing");
  if (stream->turn > finished) finished = stream->turn;
  return 0;
}

int cuStreamQuery(Object* stream) {
  ENTER;
  ALIVE(stream, STREAM);
  return stream->turn > finished ? NOT_READY : 0;
}

int cuEventCreate(Object** event, unsigned flags) {
  ENTER;
  return *event = make(EVENT), 0;
}

int cuEventDestroy_v2(Object* event) {
  ALIVE(event, EVENT);
  return event->type = DESTROYED, 0;
}

static Object* or_default(Object* stream) {
  static Object* legacy;
  return stream ?: (legacy = legacy ?: make(STREAM));
}

int cuEventRecord(Object* event, Object* stream) {
  ENTER;
  stream = or_default(stream);
  ALIVE(event, EVENT);
  ALIVE(stream, STREAM);
  event->turn = stream->turn, event->owner = stream;
  if (event->turn > finished) NOTE("stream %d: record an event", stream->number);
  return 0;
}

int cuStreamWaitEvent(Object* stream, Object* event, unsigned flags) {
  ENTER;
  stream = or_default(stream);
  ALIVE(event, EVENT);
  ALIVE(stream, STREAM);
  if (event->turn > stream->turn) stream->turn = event->turn;
  if (event->turn > finished) NOTE("stream %d: wait for stream %d", stream->number, event->owner->number);
  return 0;
}

int cuEventQuery(Object* event) {
  ENTER;
  ALIVE(event, EVENT);
  return event->turn > finished ? NOT_READY : 0;
}

int cuEventSynchronize(Object* event) {
  ALIVE(event, EVENT);
  if (event->turn > finished) finished = event->turn;
  return 0;
}

// All work takes equally long.
int cuEventElapsedTime(float* milliseconds, Object* start, Object* end) {
  return *milliseconds = 0.1f, cuEventQuery(start) ?: cuEventQuery(end);
}

// Memory

static Object* allocations;
int stand_in_frees;

static uint64_t allocate(uint64_t address, size_t bytes) {
  Object* memory = make(MEMORY);
  memory->address = address, memory->bytes = bytes, memory->next = allocations;
  return allocations = memory, address;
}

static Object* holder_of(uint64_t address, size_t bytes) {
  Object* memory = allocations;
  while (memory && (memory->type != MEMORY || address < memory->address || address + bytes > memory->address + memory->bytes))
    memory = memory->next;
  return memory;
}

static uint64_t fresh_address(void) {
  static uint64_t count;
  return ++count << 32;
}

int cuMemAllocAsync(uint64_t* address, size_t bytes, Object* stream) {
  ENTER;
  return *address = allocate(fresh_address(), bytes), 0;
}

int cuMemFreeAsync(uint64_t address, Object* stream) {
  ENTER;
  Object* memory = holder_of(address, 1);
  ALIVE(memory, MEMORY);
  stand_in_frees++;
  if (stream->turn > finished) NOTE("stream %d: free %zu bytes", stream->number, memory->bytes);
  return memory->type = DESTROYED, 0;
}

int cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  ENTER;
  return allocate((uint64_t)(*pointer = malloc(bytes)), bytes), 0;
}

int cuMemFreeHost(void* pointer) { return holder_of((uint64_t)pointer, 1)->type = DESTROYED, free(pointer), 0; }

int cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, Object* stream) {
  REQUIRE(holder_of(from, bytes), "the source is not allocated");
  memset(to, 0, bytes);
  // With STAND_IN_TIMES, a survey finds that each kernel took 10 us.
  for (size_t at = 0; getenv("STAND_IN_TIMES") && at < bytes / 8; at++) ((uint64_t*)to)[at] = 10000 * (at + 1);
  return 0;
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, Object* stream) {
  REQUIRE(holder_of(to, bytes), "the destination is not allocated");
  return 0;
}

// Modules

static const char* last_module;

const char* stand_in_last_module(void) { return last_module; }

int cuModuleUnload(Object* module) {
  ALIVE(module, MODULE);
  NOTE("unload a module");
  return module->type = DESTROYED, 0;
}

int cuModuleLoadDataEx(Object** module, const char* ptx, unsigned count, int* options, void** values) {
  ENTER;
  // CUDA 12.4 takes PTX 8.4, and 13.0 takes 9.0.
  const char* version = strstr(ptx, ".version ");
  if (version && 12000 + 1000 * (atoi(version + 9) - 8) + 10 * atoi(version + 11) > setting("STAND_IN_DRIVER"))
    return UNSUPPORTED_PTX_VERSION;
  REQUIRE(setting("STAND_IN_ARCHITECTURE") >= 90 || !strstr(ptx, "griddepcontrol"), "griddepcontrol needs sm_90");
  *module = make(MODULE);
  return last_module = (*module)->text = strdup(ptx), 0;
}

// Linking keeps the PTX, and drops the library.
int cuLinkCreate_v2(unsigned count, int* options, void** values, Object** state) { return *state = make(MODULE), 0; }
int cuLinkDestroy(Object* state) { return 0; }

int cuLinkAddData_v2(Object* state, int type, const char* data) {
  return state->text = state->text ?: strdup(data), 0;
}

int cuLinkComplete(Object* state, char** image, size_t* bytes) {
  ENTER;
  return *image = state->text, 0;
}

int cuModuleLoadData(Object** module, const char* image) { return cuModuleLoadDataEx(module, image, 0, NULL, NULL); }

int cuModuleGetFunction(Object** found, Object* module, const char* name) {
  ALIVE(module, MODULE);
  const char* list = strstr(module->text, format(".entry %s(", name));
  if (!list) return NOT_FOUND;
  Object* function = *found = make(FUNCTION);
  // A variant is called `_Z4step15__graph_variantz`, and shown as `step__graph_variant`.
  int length = 0, start = 0;
  int is_variant = strstr(name, "__graph_variant") && sscanf(name, "_Z%d%n", &length, &start) == 1;
  function->text = is_variant ? format("%.*s__graph_variant", length, name + start) : strdup(name);
  function->sizes = calloc(64, sizeof(size_t));
  const char *wait = strstr(list, "griddepcontrol.wait"), *end = strstr(list + 1, ".entry");
  function->waits = wait && (!end || wait < end);
  // A parameter is `.param [.align N] .TYPE name[[LENGTH]]`.
  for (const char* at = list; (at = strstr(at + 1, ".param")) && at < strchr(list, ')');) {
    int bits = 0, length = 1;
    if (sscanf(at, ".param .%*1[usfb]%d %*[^[,)][%d]", &bits, &length) < 1)
      sscanf(at, ".param .align %*d .b%d %*[^[,)][%d]", &bits, &length);
    function->sizes[function->count++] = bits / 8 * length;
  }
  return 0;
}

int cuModuleGetGlobal_v2(uint64_t* address, size_t* bytes, Object* module, const char* name) {
  const char* declared = strstr(module->text, format(".b8 %s[", name));
  if (!declared) return NOT_FOUND;
  *bytes = atoi(strchr(declared, '[') + 1);
  return *address = allocate(fresh_address(), *bytes), 0;
}

int cuFuncLoad(Object* function) { return 0; }
int cuFuncSetAttribute(Object* function, int attribute, int value) { return 0; }

// 1,024 threads to a block, 16 registers to a thread, and nothing else.
int cuFuncGetAttribute(int* value, int attribute, Object* function) {
  return *value = attribute == 0 ? 1024 : attribute == 4 ? 16 : 0, 0;
}

int cuFuncGetParamInfo(Object* function, size_t index, size_t* offset, size_t* size) {
  return index < (size_t)function->count ? *size = function->sizes[index], 0 : INVALID_VALUE;
}

#include "work.h"
