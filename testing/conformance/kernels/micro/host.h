// What the host does in every language. PASS hands a tile over.
#define PLACE(index) \
  (first_t_coordinate0(first_lane, index) + 32 * first_t_coordinate1(first_lane, index) + 64 * first_t_coordinate2(first_lane, index))
#define CALL(name, by) {                                                                          \
  name##_t_type own;                                                                              \
  name##_small_type small;                                                                        \
  name##_halves_type halves;                                                                      \
  name##_wide_type sums;                                                                          \
  for (int index = 0; index < 4; index++) own.x[index] = values[index];                           \
  small.x[0] = TO(name##_small_element, -name##_small_coordinate0(first_lane, 0));                \
  name(PASS(own), PASS(small), PASS(halves), PASS(sums), TO(name##_by_element, by), TO(name##_base_element, 1) << 40, TABLE); \
  for (int index = 0; index < 4; index++) values[index] = own.x[index];                           \
  for (int index = 0; index < 2; index++) wide[name##_wide_coordinate0(first_lane, index)] = sums.x[index]; \
  t[128 + first_lane] = TO(float, halves.x[0]);                                                   \
}
float values[4];
for (int index = 0; index < 4; index++) values[index] = PLACE(index);
CALL(first, 3)
CALL(second, 2)
CALL(first, -5)
for (int index = 0; index < 4; index++) t[PLACE(index)] = values[index];
