__device__ int read_first_layered;
#include_next <layered.h>
#if !__has_include_next(<layered.h>) || __has_include_next(<once.h>)
#error `__has_include_next` is wrong
#endif
#if __has_include("Cargo.toml")
#error the working directory is searched
#endif
#include_next <angled.h>
