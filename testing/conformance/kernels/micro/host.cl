#include <kernpak/micro.h>
#define PASS(tile) &tile
#define TO(type, value) (type)(value)
#define TABLE table

kernel void mix(global const float *table, global float *t, global long *wide) {
#include "host.h"
}
