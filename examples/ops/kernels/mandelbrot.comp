#version 450
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0) writeonly buffer Pixels { uint pixels[]; };
layout(push_constant) uniform Arguments { uint width, height; float left, top, step; };

void main() {
    uvec2 at = gl_GlobalInvocationID.xy;
    if (at.x >= width || at.y >= height) return;
    vec2 c = vec2(left + at.x * step, top - at.y * step), z = vec2(0);
    uint count = 0;
    for (; count < 255 && dot(z, z) <= 4; count++) z = vec2(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
    uvec3 color = min((count == 255 ? 0 : count) * uvec3(4, 9, 20), 255);
    pixels[at.y * width + at.x] = color.r | color.g << 8 | color.b << 16 | 255u << 24;
}
