// One spelling for two files, and three for one.
#include "vendor/library.h"
#include "config.h"
#include "a/all.h"
#include "b/all.h"
#include "./once.h"

// The toolkit includes a "helpers.h" of its own.
#include "helpers.h"
#include <cooperative_groups.h>

#include <angled.h>
#include "layered.h"

#if __has_include("probed.h") && !__has_include(<once.h>)
#include "probed.h"
#endif

#define COMPUTED "computed.h"
#define HAS_INCLUDE(name) __has_include(name)
#if !HAS_INCLUDE("twice.h") || !HAS_INCLUDE(<probed.h>) || !__has_include(COMPUTED)
#error a macro hides a header
#endif
#include COMPUTED
#include FROM_OPTION

#define NAME read_src_twice_1
#include "twice.h"
#undef NAME
#define NAME read_src_twice_2
#include "twice.h"

/* a comment */ # /* another */ include \
    "spaced.h"

#if 0
#include "absent.h"
#endif

static_assert(sizeof(R"(
#include "config.h"
)") == 22 && 1'000 == 1000, "a string is no directive");
