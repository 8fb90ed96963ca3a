// A stand-in for libnccl. Each call is a memset of its count, with a value that names it, so the
// stand-in driver's log shows where it went. A rank above 0 waits for peers that never come.

#include <stddef.h>
#include <stdint.h>

int cuStreamIsCapturing(void* stream, int* status);
int cuMemsetD8Async(uint64_t to, uint8_t value, size_t count, void* stream);

enum { IN_PROGRESS = 7 };
int stand_in_captures, stand_in_aborts, stand_in_destroys, stand_in_open_splits;
static int status;

static int issue(const void* memory, uint8_t value, size_t count, void* stream) {
  int is_capturing;
  cuStreamIsCapturing(stream, &is_capturing);
  stand_in_captures += is_capturing;
  return cuMemsetD8Async((uint64_t)memory, value, count, stream);
}

typedef struct { char bytes[128]; } Id;

int ncclGetUniqueId(Id* id) { return 0; }
int ncclCommInitRankConfig(int** comm, int ranks, Id id, int rank) { return *comm = &status, status = rank ? IN_PROGRESS : 0; }
int ncclCommGetAsyncError(int* comm, int* result) { return *result = *comm, 0; }
int ncclCommSplit(int* comm, int color, int key, int** child) { return stand_in_open_splits++, *child = comm, IN_PROGRESS; }
int ncclCommCount(int* comm, int* ranks) { return stand_in_open_splits = 0; }
int ncclCommDestroy(int* comm) { return stand_in_destroys++, 0; }
int ncclCommAbort(int* comm) { return stand_in_aborts++, 0; }
const char* ncclGetErrorString(int code) { return "stand-in"; }
int ncclGroupStart(void) { return 0; }
int ncclGroupEnd(void) { return 0; }

#define COLLECTIVE(name, value, ...) \
  int name(void* from, void* to, size_t count, int type, ##__VA_ARGS__, int* comm, void* stream) { return issue(to, value, count, stream); }
#define TRANSFER(name, value) \
  int name(void* data, size_t count, int type, int peer, int* comm, void* stream) { return issue(data, value, count, stream); }

COLLECTIVE(ncclAllReduce, 101, int reduction)
COLLECTIVE(ncclReduceScatter, 102, int reduction)
COLLECTIVE(ncclBroadcast, 103, int root)
COLLECTIVE(ncclAllGather, 104)
TRANSFER(ncclSend, 105)
TRANSFER(ncclRecv, 106)
