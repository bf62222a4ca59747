StructuredBuffer<float> x;
RWStructuredBuffer<float> y;

[shader("compute")]
[numthreads(64, 1, 1)]
void scale(uint3 id: SV_DispatchThreadID, uniform float by, uniform uint n) {
  if (id.x < n) y[id.x] = x[id.x] * by;
}

[shader("compute")]
[numthreads(32, 1, 1)]
void zero(uint3 id: SV_DispatchThreadID) { y[id.x] = 0; }
