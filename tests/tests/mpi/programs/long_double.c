/* `long double` is another type on each architecture. Sums, products and extremes must be the compiler's, to the last bit. */
#include <complex.h>
#include <float.h>

#include "check.h"

/* It differs from rank to rank only in bits that a double lacks. */
static long double value(int of) { return 1 + of * 8 * LDBL_EPSILON; }

static void arithmetic(void) {
    int bytes;
    MPI_Type_size(MPI_LONG_DOUBLE, &bytes);
    CHECK(bytes == sizeof(long double));

    /* Around the ring, and each rank adds its own. On up to 8 ranks no sum is rounded, so the order does not matter. */
    long double own = value(rank), sum = 0, product = 1, lap = 0, got;
    for (int other = 0; other < size; other++)
        sum += value(other), product *= value(other);
    if (rank != 0)
        MPI_Recv(&lap, 1, MPI_LONG_DOUBLE, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
    lap += own;
    MPI_Sendrecv(&lap, 1, MPI_LONG_DOUBLE, (rank + 1) % size, 0, &got, 1, MPI_LONG_DOUBLE, rank ? MPI_PROC_NULL : size - 1,
                 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(rank != 0 || got == sum);

    MPI_Allreduce(&own, &got, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    CHECK(got == sum && (size == 1 || got != size));
    MPI_Allreduce(&own, &got, 1, MPI_LONG_DOUBLE, MPI_PROD, WORLD);
    CHECK(got == product);
    MPI_Allreduce(&own, &got, 1, MPI_LONG_DOUBLE, MPI_MAX, WORLD);
    CHECK(got == value(size - 1));

    struct { long double value; int index; } pair = {-own, rank}, least;
    MPI_Allreduce(&pair, &least, 1, MPI_LONG_DOUBLE_INT, MPI_MINLOC, WORLD);
    CHECK(least.value == -value(size - 1) && least.index == size - 1);
    long double complex both = own - own * I, total;
    MPI_Allreduce(&both, &total, 1, MPI_C_LONG_DOUBLE_COMPLEX, MPI_SUM, WORLD);
    CHECK(creall(total) == sum && cimagl(total) == -sum);
}

/* In external32 it is IEEE's quadruple precision, with the high byte first. */
static void external(void) {
    long double own = value(rank + 1), got;
    unsigned char packed[16];
    MPI_Aint position = 0;
    MPI_Pack_external("external32", &own, 1, MPI_LONG_DOUBLE, packed, sizeof packed, &position);
    CHECK(position == 16 && packed[0] == 0x3f && packed[1] == 0xff);
    position = 0;
    MPI_Unpack_external("external32", packed, sizeof packed, &position, &got, 1, MPI_LONG_DOUBLE);
    CHECK(got == own);
}

MAIN(arithmetic, external)
