#include "../c/sides.h"

int sides(void) { return SIDES; }
