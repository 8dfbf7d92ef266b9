/* Every generated program is this file, then cpu.h or cuda.cuh, then scalar.h, then its kernels.
 * None includes a header, which keeps compilation quick and needs no toolkit on disk. */

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

/* These are only ever bits. Arithmetic widens them, and rounds its result back. */
typedef u8 b8, f8e4m3, f8e5m2;
typedef u16 f16, bf16;

/* What the first failed check of a run leaves behind. */
typedef struct {
    u64 site;
    i64 index, extent;
} Fault;
