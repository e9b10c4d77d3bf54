__constant sampler_t EDGE = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;

float4 neighbour(read_only image2d_t image, sampler_t sampler, int2 at, int dx, int dy) {
    return read_imagef(image, sampler, at + (int2)(dx, dy));
}

kernel void sharpen(read_only image2d_t source, write_only image2d_t target) {
    const sampler_t border = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    if (any(at >= get_image_dim(target))) return;
    float4 sum = 4.0f * read_imagef(source, at) - neighbour(source, border, at, 0, 1);
    for (int dx = -1; dx <= 1; dx += 2) sum -= neighbour(source, EDGE, at, dx, 0);
    write_imagef(target, at, sum);
}

kernel void look_up(read_only image2d_t image, sampler_t sampler, global float2 *points, global float4 *out) {
    out[get_global_id(0)] = read_imagef(image, sampler, points[get_global_id(0)]);
}

kernel void zoom(read_only image2d_t source, write_only image2d_t target, sampler_t sampler) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float2 point = (convert_float2(at) + 0.5f) / convert_float2(get_image_dim(target));
    write_imagef(target, at, read_imagef(source, sampler, 1.5f * point - 0.25f));
}

kernel void turn(read_only image2d_t source, write_only image2d_t target, float angle) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float c = cos(radians(angle)), s = sin(radians(angle));
    float2 point = (float2)(c * at.x - s * at.y, s * at.x + c * at.y);
    write_imagef(target, at, read_imagef(source, CLK_ADDRESS_CLAMP | CLK_FILTER_LINEAR, point + 0.5f));
}

// PoCL 3 has no get_image_width for a buffer.
#ifndef PLAIN
kernel void kinds(
    read_only image1d_t line, read_only image1d_buffer_t buffer, read_only image1d_array_t lines,
    read_only image2d_array_t planes, read_only image3d_t volume, write_only image1d_t out, global int *facts
) {
    int i = get_global_id(0);
    int4 sum = read_imagei(line, EDGE, i - 1) + read_imagei(buffer, i) + read_imagei(lines, (int2)(i, 1))
        + read_imagei(planes, EDGE, (float4)(i + 0.5f, 2.5f, 0.75f, 0))
        + read_imagei(volume, EDGE, (int4)(i, 1, i, 0));
    write_imagei(out, i, sum);
    if (i) return;
    vstore4(get_image_dim(volume), 0, facts);
    facts[4] = get_image_width(buffer);
    facts[5] = get_image_height(planes);
    facts[6] = get_image_depth(volume);
    facts[7] = get_image_array_size(planes);
    facts[8] = get_image_channel_order(line) == CLK_RGBA;
    facts[9] = get_image_channel_data_type(line) == CLK_SIGNED_INT8;
}
#endif
