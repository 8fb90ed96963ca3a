// The stand-in driver's handles, its log, and the checks that every call shares.

#define _GNU_SOURCE
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, UNSUPPORTED_PTX_VERSION = 222, NOT_FOUND = 500, NOT_READY = 600, NOT_SUPPORTED = 801 };
enum Type { DESTROYED, CONTEXT, STREAM, EVENT, MODULE, FUNCTION, GRAPH, NODE, EXECUTABLE, MEMORY };
// The values of CUgraphNodeType.
enum Work { KERNEL, COPY, MEMSET, HOST, CHILD, EMPTY, RECORD = 7, CONDITIONAL = 13 };

// One struct serves every kind of handle. None is ever freed, so a stale one is recognized.
typedef struct Object {
  enum Type type;
  int number;               // counted by type; a node's is its place in its graph
  struct Object* context;   // current when it was made
  struct Object* owner;     // a node's graph, a body's node, an executable's source, a stream's latest node
  struct Object* next;      // the next node of a graph, or the next allocation
  struct Object* first;     // a graph's first node; the graph that a stream is capturing into
  struct Object** bodies;   // of a conditional node
  struct Object* function;  // of a kernel node
  enum Work work;
  int count;                // a graph's nodes, a node's bodies, a function's parameters, a priority
  char* text;               // a module's PTX, a function's name, a node's description
  char* edges;              // into a node
  void* parameters;         // of a captured node
  int starts_early;         // whether a captured kernel asked for a programmatic launch
  int waits;                // whether a function holds griddepcontrol.wait
  size_t* sizes;            // of a function's parameters
  uint64_t address, bytes;  // of an allocation
  uint64_t turn;            // of an event's latest recording
} Object;

static __thread Object* current;
static char* calls;
static size_t calls_length;
static FILE* calls_file;
static char refused_call[64];
static int refusal, refusals;
// Work is pending from when it is issued until the host waits for it, or for something later.
static uint64_t issued, finished;

static char* format(const char* pattern, ...) {
  va_list arguments;
  char* text;
  va_start(arguments, pattern);
  if (vasprintf(&text, pattern, arguments) < 0) abort();
  va_end(arguments);
  return text;
}

static void append(char** text, char* more) {
  char* old = *text;
  *text = format("%s%s", old ? old : "", more);
  free(old), free(more);
}

static FILE* log_file(void) { return calls_file ?: (calls_file = open_memstream(&calls, &calls_length)); }

// The calls since the last time.
const char* stand_in_take_calls(void) { return fclose(log_file()), calls_file = NULL, calls; }

#define NOTE(pattern, ...) fprintf(log_file(), pattern "\n", ##__VA_ARGS__)

#define REQUIRE(condition, complaint)                                   \
  if (!(condition)) {                                                   \
    printf("%s\n%s: %s\n", stand_in_take_calls(), __func__, complaint); \
    fflush(stdout), abort();                                            \
  }

#define ALIVE(handle, wanted) \
  REQUIRE((handle) && (handle)->type == (wanted), #handle " is no live " #wanted)

// Begins a call that needs a context, and fails it if the test has asked for that.
#define ENTER                                  \
  REQUIRE(current, "no context is current");   \
  if (refusals && !strcmp(__func__, refused_call)) return refusals--, refusal

static Object* make(enum Type type) {
  static int counts[MEMORY + 1];
  Object* object = calloc(1, sizeof(Object));
  *object = (Object){.type = type, .number = counts[type]++, .context = current};
  return object;
}

static int setting(const char* name) { return atoi(getenv(name)); }

void stand_in_refuse_next(const char* call, int code) {
  refusals = strcmp(call, refused_call) ? 1 : refusals + 1;
  snprintf(refused_call, sizeof refused_call, "%s", call);
  refusal = code;
}
