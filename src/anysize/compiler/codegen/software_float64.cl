// IEEE 754's binary64 in integers, rounded to nearest with ties to even. A double is the ulong of its bits.
#define double ulong
#define double2 ulong2
#define double4 ulong4
#define AZ_SIGN 0x8000000000000000ul
#define AZ_INF 0x7ff0000000000000ul
#define AZ_NAN 0x7ff8000000000000ul
#define AZ_ONE 0x3ff0000000000000ul

static ulong az_soft_abs(ulong a) { return a & ~AZ_SIGN; }
static ulong az_soft_neg(ulong a) { return a ^ AZ_SIGN; }
static ulong az_soft_copysign(ulong a, ulong b) { return (a & ~AZ_SIGN) | (b & AZ_SIGN); }
static bool az_soft_isnan(ulong a) { return az_soft_abs(a) > AZ_INF; }
static bool az_soft_isinf(ulong a) { return az_soft_abs(a) == AZ_INF; }
static bool az_soft_isfinite(ulong a) { return az_soft_abs(a) < AZ_INF; }
static bool az_is_zero(ulong a) { return az_soft_abs(a) == 0; }
static bool az_are_numbers(ulong a, ulong b) { return !az_soft_isnan(a) && !az_soft_isnan(b); }

// An integer in the numbers' own order, which is the same for both zeros.
static long az_place(ulong a) { return a & AZ_SIGN ? -(long)az_soft_abs(a) : (long)a; }
static bool az_soft_eq(ulong a, ulong b) { return az_are_numbers(a, b) && az_place(a) == az_place(b); }
static bool az_soft_lt(ulong a, ulong b) { return az_are_numbers(a, b) && az_place(a) < az_place(b); }
static bool az_soft_le(ulong a, ulong b) { return az_are_numbers(a, b) && az_place(a) <= az_place(b); }
static bool az_soft_ne(ulong a, ulong b) { return !az_soft_eq(a, b); }
static bool az_soft_gt(ulong a, ulong b) { return az_soft_lt(b, a); }
static bool az_soft_ge(ulong a, ulong b) { return az_soft_le(b, a); }
static ulong az_soft_min(ulong a, ulong b) { return az_soft_lt(b, a) ? b : a; }
static ulong az_soft_max(ulong a, ulong b) { return az_soft_lt(a, b) ? b : a; }
static ulong az_soft_fmin(ulong a, ulong b) { return az_soft_isnan(a) ? b : az_soft_min(a, b); }
static ulong az_soft_fmax(ulong a, ulong b) { return az_soft_isnan(a) ? b : az_soft_max(a, b); }

// The magnitude of a finite number that is not zero is its digits, of 53 bits, times 2 to the power of its scale.
static int az_scale(ulong a) {
    const int field = a >> 52 & 2047;
    return field ? field - 1075 : -1063 - (int)clz(az_soft_abs(a));
}
static ulong az_digits(ulong a) {
    return a & AZ_INF ? (a << 12 >> 12) | 1ul << 52 : az_soft_abs(a) << (clz(az_soft_abs(a)) - 11);
}

// The lowest bit of the result is sticky: it is set if any bit was lost.
static ulong az_shifted(ulong digits, int count) {
    return count > 63 ? digits != 0 : digits >> count | ((digits & ((1ul << count) - 1)) != 0);
}

// The bits of digits * 2**scale, in a format with so many bits of fraction and this greatest field of exponent.
static ulong az_rounded(ulong digits, int scale, int fraction, int most) {
    if (!digits) return 0;
    const int zeros = clz(digits), field = scale + 63 - zeros + most / 2;
    if (field >= most) return (ulong)most << fraction;
    digits = az_shifted(digits << zeros, max(1 - field, 0));
    const ulong kept = digits >> (63 - fraction), rest = digits << (fraction + 1);
    // The leading digit, and a carry out of the others, go into the exponent.
    return ((ulong)max(field - 1, 0) << fraction) + kept + ((rest | (kept & 1)) > AZ_SIGN);
}
static ulong az_packed(ulong signed_like, ulong digits, int scale) {
    return (signed_like & AZ_SIGN) | az_rounded(digits, scale, 52, 2047);
}

static ulong az_soft_add(ulong x, ulong y) {
    const bool swaps = az_soft_abs(x) < az_soft_abs(y), is_difference = (x ^ y) >> 63;
    const ulong a = swaps ? y : x, b = swaps ? x : y;
    if (!az_soft_isfinite(a)) return a == az_soft_neg(b) ? AZ_NAN : a;
    if (az_is_zero(b)) return az_is_zero(a) ? a & b : a;
    const ulong large = az_digits(a) << 10, small = az_shifted(az_digits(b) << 10, az_scale(a) - az_scale(b));
    const ulong digits = is_difference ? large - small : large + small;
    return digits ? az_packed(a, digits, az_scale(a) - 10) : 0;
}
static ulong az_soft_sub(ulong a, ulong b) { return az_soft_add(a, az_soft_neg(b)); }

static ulong az_soft_mul(ulong a, ulong b) {
    const bool has_zero = az_is_zero(a) || az_is_zero(b);
    if (!az_soft_isfinite(a) || !az_soft_isfinite(b))
        return has_zero || !az_are_numbers(a, b) ? AZ_NAN : az_soft_copysign(AZ_INF, a ^ b);
    if (has_zero) return (a ^ b) & AZ_SIGN;
    const ulong x = az_digits(a) << 11, y = az_digits(b) << 11;
    return az_packed(a ^ b, mul_hi(x, y) | (x * y != 0), az_scale(a) + az_scale(b) + 42);
}

static ulong az_soft_div(ulong a, ulong b) {
    const bool is_huge = az_soft_isinf(a) || az_is_zero(b), is_tiny = az_is_zero(a) || az_soft_isinf(b);
    if (!az_are_numbers(a, b) || (is_huge && is_tiny)) return AZ_NAN;
    if (is_huge || is_tiny) return az_soft_copysign(is_huge ? AZ_INF : 0, a ^ b);
    const ulong divisor = az_digits(b);
    ulong quotient = 0, rest = az_digits(a);
    for (int k = 0; k < 6; k++) {
        const ulong part = (rest << 10) / divisor;
        quotient = (quotient << 10) + part;
        rest = (rest << 10) - part * divisor;
    }
    return az_packed(a ^ b, quotient | (rest != 0), az_scale(a) - az_scale(b) - 60);
}

static ulong az_soft_sqrt(ulong a) {
    if (az_is_zero(a) || a == AZ_INF) return a;
    if (a > AZ_INF) return AZ_NAN;
    const int odd = az_scale(a) & 1;
    ulong waiting = az_digits(a) << (10 + odd), root = 0, rest = 0;
    for (int k = 0; k < 56; k++, waiting <<= 2) {
        const ulong trial = root << 2 | 1;
        rest = rest << 2 | waiting >> 62;
        root = root << 1 | (rest >= trial);
        rest -= rest >= trial ? trial : 0;
    }
    return az_packed(0, root << 1 | (rest != 0), (az_scale(a) - odd) / 2 - 30);
}

// As az_shifted, on 128 bits with the high half first.
static ulong2 az_shifted_pair(ulong2 digits, int count) {
    if (count > 63) return (ulong2)(0, az_shifted(digits.x, count - 64) | (digits.y != 0));
    return (ulong2)(digits.x >> count, digits.x << 1 << (63 - count) | az_shifted(digits.y, count));
}

static ulong az_soft_fma(ulong a, ulong b, ulong c) {
    if (!az_soft_isfinite(a) || !az_soft_isfinite(b) || az_is_zero(a) || az_is_zero(b))
        return az_soft_add(az_soft_mul(a, b), c);
    if (!az_soft_isfinite(c)) return c;
    if (az_is_zero(c)) return az_soft_mul(a, b);
    const ulong x = az_digits(a) << 10, y = az_digits(b) << 10;
    const int of_product = az_scale(a) + az_scale(b) - 20, of_addend = az_scale(c) - 73;
    const int scale = max(of_product, of_addend);
    const ulong2 product = az_shifted_pair((ulong2)(mul_hi(x, y), x * y), scale - of_product);
    const ulong2 addend = az_shifted_pair((ulong2)(az_digits(c) << 9, 0), scale - of_addend);
    const bool swaps = product.x < addend.x || (product.x == addend.x && product.y < addend.y);
    const ulong2 large = swaps ? addend : product, small = swaps ? product : addend;
    const bool is_difference = (a ^ b ^ c) >> 63;
    const ulong low = is_difference ? large.y - small.y : large.y + small.y;
    const ulong high = is_difference ? large.x - small.x - (low > large.y) : large.x + small.x + (low < large.y);
    const int excess = 64 - (int)clz(high);
    const ulong digits = az_shifted_pair((ulong2)(high, low), excess).y;
    return digits ? az_packed(swaps ? c : a ^ b, digits, scale + excess) : 0;
}

static ulong az_soft_trunc(ulong a) {
    const int fraction = 1075 - (int)(a >> 52 & 2047);
    return fraction <= 0 ? a : fraction > 52 ? a & AZ_SIGN : a >> fraction << fraction;
}
static ulong az_soft_floor(ulong a) {
    const ulong whole = az_soft_trunc(a);
    return az_soft_lt(a, whole) ? az_soft_sub(whole, AZ_ONE) : whole;
}
static ulong az_soft_ceil(ulong a) { return az_soft_neg(az_soft_floor(az_soft_neg(a))); }
static ulong az_soft_rint(ulong a) {
    const ulong shift = 1075ul << 52;  // adding 2**52 pushes the fraction out
    return az_soft_abs(a) >= shift ? a : az_soft_copysign(az_soft_sub(az_soft_add(az_soft_abs(a), shift), shift), a);
}
static ulong az_soft_ldexp(ulong a, int count) {
    if (az_is_zero(a) || !az_soft_isfinite(a)) return a;
    return az_packed(a, az_digits(a), az_scale(a) + clamp(count, -4096, 4096));
}
static ulong az_soft_nextafter(ulong a, ulong b) {
    if (!az_are_numbers(a, b)) return AZ_NAN;
    if (az_soft_eq(a, b)) return b;
    return az_is_zero(a) ? az_soft_copysign(1, b) : az_soft_lt(a, b) == (a >> 63) ? a - 1 : a + 1;
}

static ulong az_soft_rem(ulong a, ulong b) {
    if (!az_soft_isfinite(a) || az_soft_isnan(b) || az_is_zero(b)) return AZ_NAN;
    if (az_soft_abs(a) < az_soft_abs(b)) return a;
    ulong rest = az_digits(a) % az_digits(b);
    for (int left = az_scale(a) - az_scale(b); left > 0; left -= 11) rest = (rest << min(left, 11)) % az_digits(b);
    return az_packed(a, rest, az_scale(b));
}
static ulong az_soft_mod(ulong a, ulong b) {
    const ulong rest = az_soft_rem(a, b);
    return az_is_zero(rest) ? b & AZ_SIGN : (rest ^ b) >> 63 ? az_soft_add(rest, b) : rest;
}
static ulong az_soft_floordiv(ulong a, ulong b) {
    if (az_is_zero(b)) return az_soft_div(a, b);
    const ulong rest = az_soft_rem(a, b);
    ulong quotient = az_soft_div(az_soft_sub(a, rest), b);
    if (!az_is_zero(rest) && (rest ^ b) >> 63) quotient = az_soft_sub(quotient, AZ_ONE);
    if (az_is_zero(quotient)) return (a ^ b) & AZ_SIGN;
    const ulong whole = az_soft_floor(quotient), one_half = 1022ul << 52;
    return az_soft_gt(az_soft_sub(quotient, whole), one_half) ? az_soft_add(whole, AZ_ONE) : whole;
}

static ulong az_soft_hypot(ulong a, ulong b) {
    if (az_soft_isinf(a) || az_soft_isinf(b)) return AZ_INF;
    const int scale = az_scale(max(az_soft_abs(a), az_soft_abs(b)));
    const ulong x = az_soft_ldexp(a, -scale), y = az_soft_ldexp(b, -scale);
    return az_soft_ldexp(az_soft_sqrt(az_soft_fma(x, x, az_soft_mul(y, y))), scale);
}

static ulong az_soft_from_unsigned(ulong n) { return az_packed(0, n, 0); }
static ulong az_soft_from_signed(long n) { return az_packed(n, n < 0 ? -(ulong)n : (ulong)n, 0); }
static ulong az_soft_from_float(float x) {
    const ulong sign = (ulong)(as_uint(x) >> 31) << 63, fraction = as_uint(x) & 0x7fffff;
    const int field = as_uint(x) >> 23 & 255;
    if (field == 255) return sign | (fraction ? AZ_NAN : AZ_INF);
    return field ? sign | (ulong)(field + 896) << 52 | fraction << 29 : az_packed(sign, fraction, -149);
}
static float az_soft_to_float(ulong a) {
    const uint magnitude =
        az_is_zero(a) ? 0 : az_soft_isnan(a) ? 0x7fc00000 : az_rounded(az_digits(a), az_scale(a), 23, 255);
    return as_float((uint)(a >> 63 << 31) | magnitude);
}
// These saturate, and give 0 for NaN.
static ulong az_soft_to_unsigned(ulong a, ulong most) {
    if (a < AZ_ONE || a > AZ_INF) return 0;
    const int scale = az_scale(a);
    return scale > 11 ? most : min(az_digits(a) << 11 >> (11 - scale), most);
}
static long az_soft_to_signed(ulong a, ulong most) {
    return a & AZ_SIGN ? -az_soft_to_unsigned(az_soft_abs(a), most + 1) : az_soft_to_unsigned(a, most);
}
