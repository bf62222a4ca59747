#pragma once
#ifndef __CUDACC_RTC__
#include <cassert>
#endif

// An assertion writes the name of its file into the image.
__device__ inline void check(bool holds) { assert(holds); }
