// What the microkernel does in every language. AT gives a tile's values, and LOOK_UP reads the table.
AT(halves)[0] = TO_HALF(0.5f * AT(small)[0]);
for (int index = 0; index < micro_wide_values; index++) AT(wide)[index] = base * by + AT(small)[0] + index;
if (by < 0) return;
PREPARE;
for (int index = 0; index < micro_t_values; index++)
  AT(t)[index] = AT(t)[index] * by + LOOK_UP(micro_t_coordinate0(micro_lane, index)) + micro_shift;
