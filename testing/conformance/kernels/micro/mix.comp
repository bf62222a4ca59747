#version 450
#include "kernpak/micro.h"
#define AT(tile) tile.x
#define TO_HALF float16_t
#define PREPARE staged[31 - micro_lane] = micro_table_pointer(table).x[31 - micro_lane]; barrier()
#define LOOK_UP(at) staged[at]

shared float staged[32];

micro_function {
  barrier();
#include "mix.h"
}
