#include "config.h"
#include "a/lost.h"
