#include "types.h"
#include "../once.h"
