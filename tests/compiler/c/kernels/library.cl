// Each kernel reads 16 values for each item, and writes up to 128.
#define KERNEL(name, In, Out) __kernel void name(__global const In *in, __global Out *out)
#define START int id = get_global_id(0); in += 16 * id; out += 128 * id
#define PUT(value) *out++ = (value)
#define PUT2(value) vstore2(value, 0, out); out += 2
#define PUT4(value) vstore4(value, 0, out); out += 4

#define INTEGERS(T) { \
    T a = in[0], b = in[1], c = in[2]; \
    PUT(abs(a)); PUT(abs_diff(a, b)); PUT(add_sat(a, b)); PUT(sub_sat(a, b)); PUT(hadd(a, b)); \
    PUT(rhadd(a, b)); PUT(clamp(a, min(b, c), max(b, c))); PUT(clz(a)); PUT(popcount(a)); PUT(mul_hi(a, b)); \
    PUT(mad_hi(a, b, c)); PUT(mad_sat(a, b, c)); PUT(rotate(a, b)); PUT(bitselect(a, b, c)); \
    PUT(convert_uchar_sat(a)); PUT(convert_short_sat(a)); PUT(convert_uint_sat(a)); PUT(convert_long_sat(a)); }

KERNEL(integers, long, long) {
    START;
    INTEGERS(char) INTEGERS(ushort) INTEGERS(int) INTEGERS(uint) INTEGERS(ulong)
    int a = in[3] >> 52, b = in[4] >> 52;
    PUT(mad24(a, b, 5)); PUT(mul24(a, b)); PUT(upsample(a, (uint)b)); PUT(upsample((char)a, (uchar)b));
    long4 v = vload4(1, in), w = vload4(2, in);
    PUT(any(v)); PUT(all(v < w)); PUT(select(a, b, a & 2)); PUT4(select(v, w, v ^ w)); PUT4(min(v, 7L));
    PUT4(shuffle(v, as_ulong4(w))); PUT2(shuffle2(v, w, as_ulong2(v.hi))); PUT2(shuffle(v, (ulong2)(3, 4)));
    PUT(as_int(convert_float_rtz(v.x))); PUT(as_int(convert_float_rtp(v.x))); PUT(as_int(convert_float_rtn(v.x)));
    PUT(as_long(convert_double_rtz(v.y))); PUT(as_int(convert_float(v.z)));
}

// Functions whose results OpenCL defines exactly.
KERNEL(exact, float, float) {
    START;
    float x = in[0], y = in[1], z = in[2], part;
    int count;
    PUT(fabs(x)); PUT(floor(x)); PUT(ceil(x)); PUT(trunc(x)); PUT(rint(x)); PUT(round(x)); PUT(copysign(x, y));
    PUT(fmin(x, y)); PUT(fmax(x, y)); PUT(fmod(x, y)); PUT(fdim(x, y)); PUT(fma(x, y, z)); PUT(mad(x, y, z));
    PUT(maxmag(x, y)); PUT(minmag(x, y)); PUT(ldexp(x, id - 9)); PUT(logb(x)); PUT(nextafter(x, y));
    PUT(sign(x)); PUT(step(x, y)); PUT(clamp(x, -1.0f, 2.0f)); PUT(sqrt(x)); PUT(remainder(x, y));
    PUT(fabs(fract(x, &part))); PUT(part); PUT(modf(x, &part)); PUT(part); PUT(frexp(x, &count)); PUT(count);
    PUT(isnan(x)); PUT(isinf(x)); PUT(isfinite(x)); PUT(isnormal(x)); PUT(signbit(x)); PUT(isordered(x, y));
    PUT(isunordered(x, y)); PUT(islessgreater(x, y)); PUT(isnotequal(x, y)); PUT(isgreaterequal(x, y));
    float4 v = vload4(1, in), w = vload4(2, in);
    PUT4(convert_float4(isless(v, w))); PUT4(fmax(v, 0.5f)); PUT4(select(v, w, v > w)); PUT4(step(0.25f, v));
    if (isnan(x)) x = 0;  // PoCL does not convert a NaN to 0, as it should
    PUT(convert_int_sat_rte(x)); PUT(convert_uchar_sat_rtp(x)); PUT(convert_short_sat_rtn(x));
    PUT(convert_uint_sat(x)); PUT(convert_float_rtz((double)x / 3)); PUT(bitselect(x, 1.0f, -0.0f));
    PUT(M_PI_F); PUT(M_SQRT1_2); PUT(FLT_EPSILON); PUT(FLT_MIN); PUT(MAXFLOAT); PUT(-INFINITY); PUT(NAN);
    PUT(dot(v, w)); PUT(dot(v.xyz, w.xyz)); PUT(dot(v.lo, w.lo)); PUT(cross(v.xyz, w.xyz).y);
}

// Functions that each device computes in its own way.
KERNEL(inexact, float, float) {
    START;
    float x = in[0], y = in[1], t = fabs(x) / (1 + fabs(x)), cosine;
    int count;
    PUT(exp(x)); PUT(exp10(x)); PUT(log(t)); PUT(rsqrt(t)); PUT(pow(t, y)); PUT(powr(t, y)); PUT(pown(x, 3));
    PUT(rootn(x, 3)); PUT(sinpi(x)); PUT(cospi(x)); PUT(tanpi(t / 4)); PUT(asinpi(t)); PUT(acospi(t));
    PUT(atanpi(x)); PUT(atan2pi(x, y)); PUT(hypot(x, y)); PUT(degrees(x)); PUT(radians(x)); PUT(mix(x, y, t));
    PUT(smoothstep(-1.0f, 2.0f, x)); PUT(sincos(x, &cosine)); PUT(cosine); PUT(ilogb(x)); PUT(erfc(x));
    PUT(native_divide(x, y)); PUT(native_recip(x)); PUT(native_sqrt(t)); PUT(native_rsqrt(t)); PUT(native_exp(x));
    PUT(native_log2(t)); PUT(native_sin(x)); PUT(native_powr(t, y)); PUT(half_cos(x)); PUT(half_divide(x, y));
    lgamma_r(x, &count); PUT(count);
    PUT(remquo(x * 9, y, &count)); PUT(count % 8);
}

KERNEL(geometry, float, float) {
    START;
    float4 v = vload4(0, in), w = vload4(1, in);
    PUT(length(v)); PUT(length(v.xyz)); PUT(length(v.lo)); PUT(length(v.x)); PUT(distance(v, w));
    PUT(distance(v.xyz, w.xyz)); PUT(fast_length(v)); PUT(fast_distance(v.lo, w.lo)); PUT4(normalize(v));
    PUT(normalize(v.xyz).z); PUT2(normalize(v.lo)); PUT4(fast_normalize(v)); PUT4(cross(v, w));
    PUT(length(v * 1e30f)); PUT(normalize(v * 1e30f).x); PUT(normalize(v * 1e-30f).x); PUT(normalize(v * 0).x);
}

KERNEL(halves, float, ushort) {
    START;
    __global half *h = (__global half *)out;
    float4 v = vload4(0, in);
    vstore_half4(v, 0, h); vstore_half4_rtz(v, 1, h); vstore_half4_rtp(v, 2, h); vstore_half4_rtn(v, 3, h);
    vstorea_half3(v.xyz, 4, h); vstore_half(vload_half(1, h) * 2, 20, h);
    vstore_half2(vload_half2(3, h) + vloada_half3(4, h).yz, 11, h);
}

// Atomics wider than the other accesses to their array.
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
KERNEL(wide_atomics, int, int) {
    int id = get_global_id(0);
    __global float2 *sums = (__global float2 *)out;
    union { ulong bits; float2 pair; } seen = {0}, next;
    ulong expected;
    do {
        expected = seen.bits;
        next.pair = seen.pair + (float2)(1, id);
        seen.bits = atom_cmpxchg((__global ulong *)sums, expected, next.bits);
    } while (seen.bits != expected);
    atomic_add(out + 2 + id % 3, in[id]);
    ((__global uchar *)(out + 8))[id] = in[id];
    ((__global float *)out)[64 + 2 * id + 1] = ((__global char *)(out + 8))[id];
}

KERNEL(atomics, int, int) {
    int id = get_global_id(0), value = in[id];
    __local int shared[2];
    if (get_local_id(0) == 0) shared[0] = shared[1] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(shared); atom_max(&shared[1], value);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(out, shared[0]); atomic_sub(out + 1, shared[1] >> 12); atomic_dec(out + 2); atomic_min(out + 3, value);
    atomic_max((__global uint *)out + 4, value); atomic_or(out + 5, value & 0x1111); atomic_xor(out + 6, value);
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    out[64 + id] = atomic_xchg(out + 128 + id, value) + atomic_cmpxchg(out + 128 + id, value, 3) / 2;
    atomic_and(out + 128 + id, 2);
}
