/* tests/reference/torch_test.c holds every conversion to PyTorch. Here are the exhaustive sweeps,
 * and the cases that PyTorch leaves undefined. */
#include <criterion/criterion.h>
#include <math.h>

#include "base/arena.h"
#include "graph/dtype.h"

Test(dtype, parses_names_as_people_type_them) {
    for (DType dtype = DT_BOOL; dtype <= DT_C128; dtype++) {
        cr_expect_eq(dtype_parse(dtype_name(dtype)), dtype);
        cr_expect_eq(dtype_parse(dtype_traits(dtype)->enumerator), dtype);
    }
    cr_expect_eq(dtype_parse("torch.bfloat16"), DT_BF16);
    cr_expect_eq(dtype_parse("FP16"), DT_F16);
    cr_expect_eq(dtype_parse("jnp.float8_e4m3fn"), DT_F8E4M3);
    cr_expect_eq(dtype_parse("float8_e4m3fnuz"), DT_NO_DTYPE);
    cr_expect_eq(dtype_parse(""), DT_NO_DTYPE);
    cr_expect_eq(dtype_bytes((DType)-1), 0);
}

static uint16_t encode(DType dtype, float value) {
    uint16_t code = 0;
    dtype_store_real(dtype, &code, value);
    return code;
}

/* Whether the value of `code`, and all that lies between it and the next, round as they should. */
static bool rounds_to_nearest_even(DType dtype, uint16_t code, uint16_t sign) {
    uint16_t near = code | sign;
    uint16_t far = (uint16_t)(near + 1);
    double low = dtype_load_real(dtype, &near);
    double high = dtype_load_real(dtype, &far);
    float tie = (float)((low + high) / 2);
    return fabs(low) < fabs(high) && !signbit(low) == !sign && encode(dtype, (float)low) == near &&
           encode(dtype, nextafterf(tie, (float)low)) == near &&
           encode(dtype, tie) == (code % 2 ? far : near) &&
           encode(dtype, nextafterf(tie, (float)high)) == far;
}

Test(element, rounds_to_nearest_even_between_every_pair_of_narrow_floats) {
    for (DType dtype = DT_F8E4M3; dtype <= DT_BF16; dtype++) {
        const DTypeTraits *traits = dtype_traits(dtype);
        uint16_t sign = traits->bytes == 1 ? 0x80 : 0x8000;
        uint16_t last = encode(dtype, (float)traits->highest);
        uint16_t code = 0;
        while (code < last && rounds_to_nearest_even(dtype, code, 0) &&
               rounds_to_nearest_even(dtype, code, sign))
            code++;
        cr_expect_eq(code, last, "%s fails at 0x%x", traits->name, code);
        cr_expect_eq(dtype_load_real(dtype, &last), traits->highest);
        cr_expect_not(isfinite(dtype_load_real(dtype, &(uint16_t){(uint16_t)(last + 1)})));
        cr_expect_eq(dtype_load_real(dtype, &(uint16_t){1}),
                     ldexp(1, traits->min_exponent + 1 - traits->precision));
    }
}

Test(element, saturates_a_real_at_64_bits_and_then_wraps) {
    static const struct {
        DType dtype;
        double value;
        int64_t stored;
    } cases[] = {
        {DT_I64, 1e30, INT64_MAX},
        {DT_I64, -INFINITY, INT64_MIN},
        {DT_I64, NAN, 0},
        {DT_U64, -1, 0},
        {DT_U64, 0x1p63, INT64_MIN},
        {DT_U64, INFINITY, -1},
        {DT_U8, -1.9, 255},
        {DT_I8, 200.5, -56},
        {DT_I32, 0x1p32 + 5, 5},
        {DT_BOOL, NAN, 1},
        {DT_BOOL, 1e-300, 1},
        {DT_BOOL, -0.0, 0},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char unaligned[1 + DTYPE_MAX_BYTES];
        dtype_store_real(cases[i].dtype, unaligned + 1, cases[i].value);
        cr_expect_eq(dtype_load_integer(cases[i].dtype, unaligned + 1), cases[i].stored, "%g to %s",
                     cases[i].value, dtype_name(cases[i].dtype));
    }
}

Test(element, keeps_an_imaginary_part_where_there_is_room) {
    const float imaginary[] = {0, 2.5F};
    double wide[2];
    dtype_convert(DT_C128, wide, DT_C64, imaginary);
    cr_expect(wide[0] == 0 && wide[1] == 2.5);
    dtype_convert(DT_C128, wide, DT_I8, &(int8_t){-3});
    cr_expect(wide[0] == -3 && wide[1] == 0);
    bool flag;
    dtype_convert(DT_BOOL, &flag, DT_C64, imaginary);
    cr_expect(flag);
}
