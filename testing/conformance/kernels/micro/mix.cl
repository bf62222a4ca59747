#include <kernpak/micro.h>
#define AT(tile) tile->x
#define TO_HALF (half)
#define PREPARE
#define LOOK_UP(at) table[at]

micro_function {
#include "mix.h"
}
