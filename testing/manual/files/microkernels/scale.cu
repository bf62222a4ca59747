#include <kernpak/micro.h>

micro_function { values.x[0] *= factor; }
