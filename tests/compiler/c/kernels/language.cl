// Each kernel reads 16 random words for each item, and writes up to 64.
#define KERNEL(name) __kernel void name(__global const int *in, __global int *out)
#define START int id = get_global_id(0); in += 16 * id; out += 64 * id
#define PUT(value) *out++ = (value)
#define PUT4(v) PUT((v).x); PUT((v).y); PUT((v).z); PUT((v).w)
#define PUTF(value) PUT(as_int((float)(value)))
#define REVERSED(v) v.wzyx

KERNEL(arithmetic) {
    START;
    int a = in[0] >> 16, b = (in[1] >> 24) | 1;
    uint u = in[2];
    char c = in[3];
    uchar d = in[4];
    short s = in[5];
    long wide = (long)in[6] * in[7];
    PUT(a / b); PUT(a % b); PUT(u / b); PUT(u % 7); PUT(a < u); PUT(c * d); PUT(~d); PUT(-d); PUT(!c);
    PUT(u << in[8]); PUT(a >> in[8]); PUT(u >> 33); PUT(wide >> 29); PUT(wide / 1000003); PUT(c >> 9);
    c += 200; PUT(c);
    d -= a; PUT(d);
    s *= 0.37f; PUT(s);
    d <<= 9; PUT(d);
    s >>= wide & 7; PUT(s);
    a /= 2.5; PUT(a);
    PUT(d++ + 1); PUT(--d); PUT(sizeof(c + c)); PUT('a' + '\xff'); PUT(0x80000000 > a); PUT(-1 < 0u);
    bool flag = in[9] & 256;
    PUT(flag + flag); flag |= 2; PUT(flag);
    float x = a * 0.25f;
    PUTF(x * 0.1); PUTF(x * 0.1f); PUTF(x++ / 3); PUTF(-x); PUT(x); PUT((uchar)(x * 0.001f + 100)); PUTF(u); PUTF(wide);
    PUT((a, b)); PUT(a ?: b); PUT((a > 0) & (b > 0)); PUT((ulong)a >> 40); PUT(get_global_id(0) - 1 < 5);
    int i, j;
    i = j = a + 1; PUT(i + j); PUT(i += i); PUT(({ int t = j; t * 2; }));
}

int bump(int *counter) { return ++*counter; }

KERNEL(side_effects) {
    START;
    int n = 0, k = 0;
    PUT(in[0] > 0 && bump(&n)); PUT(n);
    PUT(in[1] > 0 || bump(&n)); PUT(n);
    PUT(in[2] > 0 ? n++ : k--); PUT(n); PUT(k);
    PUT(n * 100 + bump(&n));
    PUT(id < 0 && in[1 << 20]);
    PUT(id >= 0 ? in[3] : in[-(1 << 20)]);
    int list[4] = {0};
    k = 0;
    list[k++] = in[4]; list[k++] += 3; list[in[5] & 3]++;
    for (k = 0; k < 4;) PUT(list[k++]);
    int2 pair = (int2)(n, bump(&n));
    PUT(pair.x); PUT(pair.y);
}

int first_negative(__global const int *p, int n) {
    for (int i = 0; i < n; i++)
        if (p[i] < 0) return i;
    return -1;
}

KERNEL(loops) {
    START;
    int i, total = 0, n = in[0] & 15, stride = (in[1] & 3) + 1;
    for (i = 0; i < n; i += 3) total += in[i] >> 8;
    PUT(i); PUT(total);
    for (i = n; i >= 0; i--) { if (in[i] % 5 == 0) break; if (in[i] & 1) continue; total ^= in[i]; }
    PUT(i); PUT(total);
    for (i = 2; n >= i; i += stride) total++;
    PUT(i); PUT(total);
    for (i = 0; i <= INT_MAX; i++) if (i * i > n) break;
    PUT(i);
    for (i = 0; i < n; i++) { n--; total += i; }
    PUT(total);
    for (i = 0; i < 12; i++) if (in[i] & 1) i++;
    PUT(i);
    uint u;
    for (u = n; u > 0; --u) total += u;
    PUT(u); PUT(total);
    for (u = n; u < 100; u--) total++;
    PUT(u); PUT(total);
    for (u = 0xfffffffa; u >= 0xfffffff0; u += 2) total++;
    PUT(u); PUT(total);
    for (i = in[2] % 3; i < 4u; i++) total++;
    PUT(i); PUT(total);
    for (u = 64; u; u >>= 1) total += u;
    for (size_t z = 0; z < 5; z++) total += z;
    for (uchar c = 250; c != 3; c++) total++;
    for (float x = 0; x < 1; x += 0.3f) total++;
    #pragma unroll
    for (int a = 0, b = 9; a < b; a++, b--) total += a * b;
    PUT(total);
    i = 0;
    while (i < n) { total += i; i += 2; total *= i & 3; }
    PUT(i); PUT(total);
    do { if (++i & 1) continue; total++; } while (i < 9);
    do { if (n & 1) break; total++; } while (0);
    for (;;) { if (i++ > 12) break; }
    for (; i > 3; i -= 4) for (int j = i; ; j++) if (j % 3 == 0) { total += j; break; }
    for (i = n; i != -2; --i) total += i;
    for (__global const int *p = in; in + n != p;) total ^= *p++;
    PUT(i); PUT(total); PUT(first_negative(in, 4));
}

enum Kind { SMALL = -1, MEDIUM, LARGE = 5 };

KERNEL(jumps) {
    START;
    int total = 0;
    for (int i = 0; i < 8; i++) {
        switch (in[i] % 7) {
            int unset;
            case SMALL: total += 1;
            case MEDIUM: case 1: total += 10; break;
            default: total += 100;
            case 2: { unset = 3; if (i & 1) continue; total += 1000 * unset; }
            case LARGE: switch (i) { case 3: total *= 2; break; } break;
            case -6 ... -4: goto done;
        }
        total += 7;
    }
    total = -total;
done:
    PUT(total);
    int tries = 0;
again:
    tries++;
    if (in[tries] & 1) goto check;
    total += tries;
check:
    if (tries < 15 && in[tries] & 6) goto again;
    PUT(tries); PUT(total);
}

KERNEL(vectors) {
    START;
    __global int *start = out;
    int4 a = vload4(0, in) >> 20, b = (int4)(in[4], (int2)(in[5], 3), 9) >> (int4)(20, 21, 0, 1);
    a = REVERSED(a); PUT4(a);
    a.xz = a.zx; a.hi += b.even; a.s1 = b.S3; PUT4(a);
    PUT4(a < b); PUT4(a > 0 ? a : b + 1); PUT4(!(a & 1) || b < 0); PUT4(REVERSED((a + b)).xxzy);
    int8 eight = (int8)(a, b);
    eight.odd.lo = -eight.s70; eight++;
    PUT4(eight.lo); PUT(eight[id & 7]); PUT(vec_step(int3)); PUT(sizeof(a.xyz));
    uchar4 bytes = as_uchar4(in[6]);
    bytes = bytes * (uchar)3 + (bytes >> 9); bytes.w <<= 1;
    PUT(as_int(bytes)); PUT(as_int(bytes > (uchar4)99)); PUT(as_int2(as_long((int2)(a.x, b.y)) >> 5).x);
    float3 f = convert_float3(a.xyz) / 3 + 1;
    f *= 2; f.lo = f.zz;
    PUT4(as_int4((float4)(f, 1)));
    PUT4((int4)(id > 3)); PUT(((int4)true).x);
    __global int4 *wide = (__global int4 *)(start + 52);
    wide->y = 5; wide[1].wx = a.lo;
}

typedef struct { char tag; float weight; short pair[2]; } Small;
typedef struct Big { Small inner[2]; union { float f; uint u; uchar b[4]; }; struct { int x, y; } at; int2 v; } Big;
__constant Small SMALLS[] = {{1, 2.5f, {3, 4}}, 5, 6.5f, 7, 8, [3] = {.pair[1] = 9, .tag = 'z'}};
__constant int TABLE[2][3] = {{1, 2}, {4, 5, 6}};
__constant char WORD[] = "a\n\xfe";
__constant float GAIN = 1.0f / 3;

Small heavier(Small s, float by) { s.weight += by; return s; }
void swap(int *a, int *b) { int t = *a; *a = *b; *b = t; }
int corner(int m[][3], int row) { return m[row][2]; }

KERNEL(aggregates) {
    START;
    Big big = {.at = {in[0], in[1]}, .inner[1].tag = 3, 1.5f, .u = in[2] & 0x3fffffff}, copy;
    big.inner[0] = heavier(SMALLS[in[3] & 3], GAIN);
    big.b[1] ^= 0x55;
    swap(&big.at.x, &big.at.y);
    copy = big;
    PUT(copy.inner[0].tag); PUTF(copy.inner[0].weight); PUT(copy.inner[0].pair[1]); PUTF(copy.inner[1].weight);
    PUTF(copy.f); PUT(copy.at.x); PUT(copy.v.y); PUT(sizeof(Big)); PUT(copy.inner[id & 1].tag);
    PUT(heavier((Small){1, 2}, 3).weight); PUT((id & 1 ? big.inner[0] : SMALLS[1]).tag);
    PUT(TABLE[id & 1][id % 3]); PUT(WORD[id & 3]); PUT("xyz"[id % 3]);
    const int steps[3] = {-1, 0, 7};
    int grid[2][3] = {1, 2, in[4], 4};
    PUT(steps[id % 3]); PUT(corner(grid, id & 1));
    for (int turn = 0; turn < 2; turn++) {
        int counts[300] = {turn};
        counts[in[5] & 255] += 2;
        PUT(counts[0] + counts[in[5] & 255]);
    }
    union { long whole; short parts[4]; } split;
    split.whole = (long)in[6] << 13;
    split.parts[id & 3] = -2;
    PUT(split.whole >> 7);
    int word = in[7];
    ((uchar *)&word)[2] = 0;
    PUT(word);
}

typedef struct Node { struct Node *next; int value; } Node;
__global const int *larger(__global const int *a, __global const int *b) { if (*a > *b) return a; return b; }
int or_default(int *maybe) { return maybe ? *maybe : -1; }

KERNEL(pointers) {
    START;
    int total = 0;
    __global const int *end = in + 16, *p;
    for (p = in; p < end; p += 3) total ^= *p;
    PUT(total); PUT(p - in); PUT(end[-1]); PUT(2[in]); PUT(larger(in, in + 5) - in); PUT(p != end);
    PUT(((__global const uchar *)in)[id & 31]); PUT(*(__global const int *)((__global const char *)in + 4 * (id & 7)));
    int ping[3] = {1, 2, 3}, pong[3], *from = ping, *to = pong;
    for (int turn = 0; turn < (in[0] & 3); turn++) {
        for (int i = 0; i < 3; i++) to[i] = from[i] + from[(i + 1) % 3];
        int *t = from; from = to; to = t;
    }
    PUT(from[1]); PUT(from == ping);
    int a = 1, b = 2, *either = in[1] & 1 ? &a : &b, **indirect = &either;
    **indirect += 10;
    PUT(a); PUT(b); PUT(or_default(0)); PUT(or_default(in[2] & 1 ? &a : 0));
    __global const int *rows[3] = {in, in + 4, in + 8};
    PUT(rows[id % 3][1]);
    Node nodes[3];
    for (int i = 0; i < 3; i++) { nodes[i].value = in[i] >> 4; nodes[i].next = i < 2 ? &nodes[i + 1] : 0; }
    for (Node *node = nodes; node; node = node->next) PUT(node->value);
    PUT((size_t)in & 3); PUT(*(__global const int *)((size_t)in + 8));
}
