// The stand-in driver's work: on streams, as the nodes of graphs, and as patches.

typedef struct { Object* function; unsigned grid[3], block[3], shared; void **arguments, **extra, *library_kernel, *context; } Kernel;
typedef struct { int id, padding, value[16]; } Attribute;
typedef struct { unsigned grid[3], block[3], shared; Object* stream; Attribute* attributes; unsigned count; } LaunchConfig;
typedef struct { uint64_t offsets[4], type, host, address, array, reserved, pitch, height; } CopySide;
typedef struct { CopySide from, to; size_t width, rows, planes; } Copy;
typedef struct { uint64_t to, pitch; unsigned value, width; size_t count, rows; } Memset;
typedef struct { int type, reserved[3]; uint64_t handle; int kind; unsigned count; Object** bodies; } Conditional;

enum { CONTROL_BYTES = 48, PROGRAMMATIC_LAUNCH = 6, DEVICE = 2, UNIFIED = 4 };

// The further argument of a variant.
static char* describe_control(const uint64_t* words) {
  const char* flags[] = {"triggers before", "triggers after", "guarded", "timed"};
  char* text = strdup("");
  for (int bit = 0; bit < 4; bit++)
    if (words[0] >> (bit + 8) & 1) append(&text, format("; %s", flags[bit]));
  REQUIRE(!words[1] || holder_of(words[1], words[0] >> 10 & 1 ? 4 : 8), "the guard or the time has no memory");
  for (const uint64_t* fetch = words + 2; fetch < words + 6; fetch += 2) {
    REQUIRE(!fetch[1] || holder_of(fetch[0], (uint32_t)fetch[1]), "a prefetch leaves its buffer");
    if (fetch[1]) append(&text, format("; fetches %u", (uint32_t)fetch[1]));
  }
  return text;
}

static char* describe_kernel(const Kernel* kernel) {
  ALIVE(kernel->function, FUNCTION);
  REQUIRE(kernel->grid[0] && kernel->block[0], "the grid or the block is empty");
  char* text = format("%s<<<%u, %u>>>(", kernel->function->text, kernel->grid[0], kernel->block[0]);
  for (int index = 0; index < kernel->function->count; index++) {
    size_t size = kernel->function->sizes[index];
    uint64_t word = 0;
    memcpy(&word, kernel->arguments[index], size < 8 ? size : 8);
    // Device addresses are those from `fresh_address`, and are shown as `*`.
    int is_address = size == 8 && word >> 32 && word >> 32 < 1 << 14;
    REQUIRE(!is_address || holder_of(word, 0), "an argument is not allocated");
    if (size == CONTROL_BYTES && strstr(kernel->function->text, "__graph_variant")) {
      append(&text, describe_control(kernel->arguments[index]));
      break;
    }
    append(&text, format("%s%s", index ? ", " : "", is_address ? "*" : format("%ld", word)));
  }
  return append(&text, strdup(")")), text;
}

static char* describe_copy(const Copy* copy) {
  const CopySide* sides[] = {&copy->from, &copy->to};
  // Only the host's memory has high addresses.
  for (int side = 0; side < 2; side++)
    REQUIRE((uint32_t)sides[side]->type != UNIFIED || sides[side]->address >> 32 >= 1 << 14, "a buffer is called unified");
  for (int side = 0; side < 2; side++)
    REQUIRE(holder_of(sides[side]->address, (copy->rows - 1) * sides[side]->pitch + copy->width), "a side is not allocated");
  return format("copy %zu x %zu bytes", copy->rows, copy->width);
}

static char* describe_memset(const Memset* set) {
  REQUIRE(holder_of(set->to, set->count * set->width), "the destination is not allocated");
  return format("memset %zu x %u", set->count, set->value);
}

// Graphs

int cuGraphCreate(Object** graph, unsigned flags) { return *graph = make(GRAPH), 0; }

int cuGraphDestroy(Object* graph) {
  ALIVE(graph, GRAPH);
  return graph->type = DESTROYED, 0;
}

static int add(Object** added, Object* graph, enum Work work, char* text) {
  ALIVE(graph, GRAPH);
  REQUIRE(!graph->owner || (work != HOST && work != RECORD), "a body takes no host or event node");
  Object *node = *added = make(NODE), **end = &graph->first;
  node->number = graph->count++, node->owner = graph, node->work = work, node->text = text;
  while (*end) end = &(*end)->next;
  return *end = node, 0;
}

#define ADD(name, ...) int name(Object** node, Object* graph, void* after, size_t count, ##__VA_ARGS__)

ADD(cuGraphAddKernelNode_v2, Kernel* kernel) {
  ENTER;
  add(node, graph, KERNEL, describe_kernel(kernel));
  return (*node)->function = kernel->function, 0;
}

ADD(cuGraphAddEmptyNode) { return add(node, graph, EMPTY, "empty"); }
ADD(cuGraphAddMemcpyNode, Copy* copy) { return add(node, graph, COPY, describe_copy(copy)); }
ADD(cuGraphAddMemsetNode, Memset* set) { return add(node, graph, MEMSET, describe_memset(set)); }
ADD(cuGraphAddHostNode) { return add(node, graph, HOST, "host"); }
ADD(cuGraphAddEventRecordNode) { return add(node, graph, RECORD, "record"); }

int cuGraphConditionalHandleCreate(uint64_t* handle, Object* graph) { return *handle = 0, 0; }

int cuGraphAddNode_v2(Object** node, Object* graph, void* after, void* edges, size_t count, Conditional* conditional) {
  const char* kinds[] = {"if", "while", "switch"};
  if (conditional->kind == 2 && setting("STAND_IN_DRIVER") < 12080) return NOT_SUPPORTED;
  add(node, graph, CONDITIONAL, strdup(kinds[conditional->kind]));
  (*node)->bodies = conditional->bodies = calloc(conditional->count, sizeof(Object*));
  while ((*node)->count < (int)conditional->count) ((*node)->bodies[(*node)->count++] = make(GRAPH))->owner = *node;
  return 0;
}

int cuGraphAddDependencies_v2(Object* graph, Object** from, Object** to, uint8_t* edge, size_t count) {
  int is_programmatic = edge[2];
  REQUIRE((*from)->owner == graph && (*to)->owner == graph, "a node is of another graph");
  REQUIRE(!is_programmatic || ((*from)->work == KERNEL && (*to)->work == KERNEL), "an end is no kernel");
  REQUIRE(!is_programmatic || (*to)->function->waits, "the later kernel does not wait");
  return append(&(*to)->edges, format(" %s%d", is_programmatic ? "~" : "", (*from)->number)), 0;
}

int cuGraphGetNodes(Object* graph, Object** nodes, size_t* count) {
  for (Object* node = graph->first; node && nodes; node = node->next) *nodes++ = node;
  return *count = graph->count, 0;
}

// A capture is a chain, in which a node has at most one edge.
int cuGraphGetEdges_v2(Object* graph, Object** from, Object** to, uint64_t* data, size_t* count) {
  for (Object* node = graph->first; from && node->next; node = node->next)
    *from++ = node, *to++ = node->next, *data++ = node->next->starts_early ? 0x010001 : 0;
  return *count = graph->count ? graph->count - 1 : 0, 0;
}

int cuGraphKernelNodeGetParams_v2(Object* node, Kernel* kernel) { return *kernel = *(Kernel*)node->parameters, 0; }
int cuGraphMemcpyNodeGetParams(Object* node, Copy* copy) { return *copy = *(Copy*)node->parameters, 0; }
int cuGraphMemsetNodeGetParams(Object* node, Memset* set) { return *set = *(Memset*)node->parameters, 0; }
int cuGraphKernelNodeGetAttribute(Object* node, int attribute, void* value) { return 0; }
int cuGraphKernelNodeCopyAttributes(Object* to, Object* from) { return 0; }
int cuGraphNodeGetType(Object* node, int* work) { return *work = node->work, 0; }

static void note_graph(Object* graph, int depth) {
  for (Object* node = graph->first; node; node = node->next) {
    NOTE("%*s%d: %s%s%s", 2 * depth, "", node->number, node->text, node->edges ? " after" : "", node->edges ?: "");
    for (int body = 0; body < node->count; body++) note_graph(node->bodies[body], depth + 1);
  }
}

int cuGraphInstantiateWithFlags(Object** executable, Object* graph, uint64_t flags) {
  ENTER;
  ALIVE(graph, GRAPH);
  (*executable = make(EXECUTABLE))->owner = graph;
  NOTE("instantiate %d", (*executable)->number);
  return note_graph(graph, 1), 0;
}

int cuGraphExecDestroy(Object* executable) {
  ALIVE(executable, EXECUTABLE);
  NOTE("destroy %d%s", executable->number, executable->turn > finished ? " in flight" : "");
  return executable->type = DESTROYED, 0;
}

int cuGraphLaunch(Object* executable, Object* stream) {
  ENTER;
  ALIVE(executable, EXECUTABLE);
  ALIVE(stream, STREAM);
  executable->turn = stream->turn = ++issued;
  return NOTE("stream %d: launch %d", stream->number, executable->number), 0;
}

// Patches

static int patch(Object* executable, Object* node, enum Work work, char* text) {
  ALIVE(executable, EXECUTABLE);
  ALIVE(executable->owner, GRAPH);
  Object* graph = node->owner;
  while (graph->owner) graph = graph->owner->owner;
  REQUIRE(graph == executable->owner && node->work == work, "the node is of another graph or type");
  return NOTE("patch %d.%d: %s", executable->number, node->number, text), 0;
}

int cuGraphExecKernelNodeSetParams_v2(Object* executable, Object* node, Kernel* kernel) {
  ENTER;
  REQUIRE(kernel->function->waits || !node->edges || !strchr(node->edges, '~'), "the new kernel does not wait");
  return patch(executable, node, KERNEL, describe_kernel(kernel));
}

int cuGraphExecMemcpyNodeSetParams(Object* executable, Object* node, Copy* copy) {
  ENTER;
  return patch(executable, node, COPY, describe_copy(copy));
}

int cuGraphExecMemsetNodeSetParams(Object* executable, Object* node, Memset* set) {
  ENTER;
  return patch(executable, node, MEMSET, describe_memset(set));
}

// Streams

int cuStreamBeginCapture_v2(Object* stream, int mode) { return cuGraphCreate(&stream->first, 0); }
int cuStreamEndCapture(Object* stream, Object** graph) { return *graph = stream->first, stream->first = NULL, 0; }

static void* copy_of(const void* start, size_t bytes) { return memcpy(malloc(bytes), start, bytes); }

// A capture keeps the parameters.
static int issue(Object* stream, enum Work work, char* text, const void* parameters, size_t bytes) {
  ALIVE(stream, STREAM);
  if (stream->first) {
    add(&stream->owner, stream->first, work, text);
    return stream->owner->parameters = copy_of(parameters, bytes), 0;
  }
  stream->turn = ++issued;
  return NOTE("stream %d: %s", stream->number, text), 0;
}

int cuLaunchKernelEx(LaunchConfig* config, Object* function, void** arguments) {
  ENTER;
  Kernel kernel = {function, {config->grid[0]}, {config->block[0]}, config->shared, arguments};
  issue(config->stream, KERNEL, describe_kernel(&kernel), &kernel, sizeof kernel);
  if (!config->stream->first) return 0;
  Object* node = config->stream->owner;
  void** kept = ((Kernel*)node->parameters)->arguments = calloc(function->count, sizeof(void*));
  for (int index = 0; index < function->count; index++) kept[index] = copy_of(arguments[index], function->sizes[index]);
  for (unsigned index = 0; index < config->count; index++) node->starts_early |= config->attributes[index].id == PROGRAMMATIC_LAUNCH;
  return 0;
}

static CopySide side_at(uint64_t address) { return (CopySide){.type = address >> 32 < 1 << 14 ? DEVICE : UNIFIED, .address = address}; }

int cuMemcpyAsync(uint64_t to, uint64_t from, size_t bytes, Object* stream) {
  Copy copy = {side_at(from), side_at(to), bytes, 1, 1};
  // A capture takes pageable memory too.
  return issue(stream, COPY, stream->first ? "copy" : describe_copy(&copy), &copy, sizeof copy);
}

int cuMemcpy3DAsync_v2(Copy* copy, Object* stream) { return issue(stream, COPY, describe_copy(copy), copy, sizeof *copy); }

static int issue_memset(Object* stream, Memset set) { return issue(stream, MEMSET, describe_memset(&set), &set, sizeof set); }

// Clearing a new buffer is left out of the log.
int cuMemsetD8Async(uint64_t to, uint8_t value, size_t count, Object* stream) {
  Memset set = {to, 0, value, 1, count, 1};
  return value == 0 && !stream->first ? free(describe_memset(&set)), 0 : issue_memset(stream, set);
}

int cuMemsetD32Async(uint64_t to, unsigned value, size_t count, Object* stream) {
  return issue_memset(stream, (Memset){to, 0, value, 4, count, 1});
}

// Of all the attributes, the type of the memory: device memory if it is known, and otherwise none.
int cuPointerGetAttributes(unsigned count, int* attributes, unsigned** values, uint64_t address) {
  return *values[0] = holder_of(address, 1) ? 2 : 0, 0;
}

// With STAND_IN_STALL, the GPU gets no further than the one of these that writes that value.
int cuStreamWriteValue32_v2(Object* stream, uint32_t* address, uint32_t value, unsigned flags) {
  REQUIRE(holder_of((uint64_t)address, 4) && !stream->first, "the word is not pinned, or the stream is capturing");
  if (!getenv("STAND_IN_STALL") || (int)value <= setting("STAND_IN_STALL")) *address = value;
  return 0;
}
