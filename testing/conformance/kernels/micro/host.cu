#include <kernpak/micro.h>
#define PASS(tile) tile
#define TO(type, value) (type)(value)
#define TABLE table

extern "C" __global__ void mix(const float *table, float *t, long long *wide) {
#include "host.h"
}
