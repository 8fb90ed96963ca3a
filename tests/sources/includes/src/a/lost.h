// Only the folder above has this.
#include "config.h"
