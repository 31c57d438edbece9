/* Arithmetic on the two floating-point types that Rust lacks. Values travel as 16 bytes of any alignment. */
#include <float.h>
#include <string.h>

#if LDBL_MANT_DIG == 113
typedef long double quad;
#else
typedef __float128 quad;
#endif
typedef long double long_double;
typedef struct { unsigned char bytes[16]; } wide;

_Static_assert(sizeof(long double) == sizeof(wide), "Rampion needs a 16-byte long double");

/* The x87 format fills 10 bytes. The rest stay zero, so that equal results have equal bits. */
#define LONG_DOUBLE_BYTES (LDBL_MANT_DIG == 64 ? 10 : 16)

#define ARITHMETIC(T, BYTES)                                                                   \
    static T load_##T(wide w) { T x; memcpy(&x, &w, sizeof x); return x; }                     \
    static wide store_##T(T x) { wide w = {{0}}; memcpy(&w, &x, BYTES); return w; }            \
    wide rampion_##T##_add(wide a, wide b) { return store_##T(load_##T(a) + load_##T(b)); }    \
    wide rampion_##T##_sub(wide a, wide b) { return store_##T(load_##T(a) - load_##T(b)); }    \
    wide rampion_##T##_mul(wide a, wide b) { return store_##T(load_##T(a) * load_##T(b)); }    \
    int rampion_##T##_compare(wide a, wide b) {                                                \
        T x = load_##T(a), y = load_##T(b);                                                    \
        return x < y ? -1 : x > y ? 1 : x == y ? 0 : 2;                                        \
    }

ARITHMETIC(long_double, LONG_DOUBLE_BYTES)
ARITHMETIC(quad, 16)

/* Sums are what programs use the type for. A call for each element would take eight times as long. */
void rampion_long_double_sum(const unsigned char *left, const unsigned char *right, unsigned char *out, size_t bytes) {
    typedef long double unaligned __attribute__((aligned(1), may_alias));
    for (size_t at = 0; at < bytes; at += sizeof(wide)) {
        *(unaligned *)(out + at) = *(const unaligned *)(left + at) + *(const unaligned *)(right + at);
        memset(out + at + LONG_DOUBLE_BYTES, 0, sizeof(wide) - LONG_DOUBLE_BYTES);
    }
}

wide rampion_long_double_to_quad(wide a) { return store_quad(load_long_double(a)); }
wide rampion_quad_to_long_double(wide a) { return store_long_double(load_quad(a)); }
