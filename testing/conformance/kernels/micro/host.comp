#version 450
#include "kernpak/micro.h"
#define PASS(tile) tile
#define TO(type, value) type(value)
#define TABLE uint64_t(table)

layout(local_size_x = first_subgroup_size) in;
layout(binding = 0) writeonly buffer T { float t[]; };
layout(binding = 1) writeonly buffer Wide { int64_t wide[]; };
layout(push_constant) uniform Arguments { first_table_pointer table; };

void main() {
#include "host.h"
}
