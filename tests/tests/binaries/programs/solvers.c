/* Runs each solver of conda-forge's builds for MPICH, and then prints the MPI libraries that each rank has loaded. */
#include "../../../../bench/solvers.h"

void Cblacs_get(int, int, int *), Cblacs_gridinit(int *, const char *, int, int), Cblacs_gridexit(int);
void Cblacs_gridinfo(int, int *, int *, int *, int *);
void descinit_(int *, int *, int *, int *, int *, int *, int *, int *, int *, int *);
void pdgesv_(int *, int *, double *, int *, int *, int *, int *, double *, int *, int *, int *, int *);

enum { BLOCK = 8, LOCAL = 6 * BLOCK, ORDER = 2 * LOCAL };

/* The largest entries are on the other diagonal, so pivoting exchanges rows between ranks. */
static double entry(int i, int j) { return sin(i * ORDER + j * j) + (i + j == ORDER - 1) * ORDER; }

static int global(int local, int place) { return (local / BLOCK * 2 + place) * BLOCK + local % BLOCK; }

/* Solves a dense system on a grid of 2 by 2 ranks. Unknown number j is j. */
static void scalapack(void) {
    static double a[LOCAL][LOCAL], b[LOCAL];
    int grid, rows, columns, row, column, info, about_a[9], about_b[9], pivots[LOCAL + BLOCK];
    int zero = 0, one = 1, order = ORDER, block = BLOCK, local = LOCAL;
    Cblacs_get(-1, 0, &grid);
    Cblacs_gridinit(&grid, "Row", 2, 2);
    Cblacs_gridinfo(grid, &rows, &columns, &row, &column);
    descinit_(about_a, &order, &order, &block, &block, &zero, &zero, &grid, &local, &info);
    descinit_(about_b, &order, &one, &block, &block, &zero, &zero, &grid, &local, &info);
    for (int i = 0; i < LOCAL; i++) {
        for (int j = 0; j < LOCAL; j++) a[j][i] = entry(global(i, row), global(j, column));
        for (int j = 0; j < ORDER; j++) b[i] += entry(global(i, row), j) * j;
    }
    pdgesv_(&order, &one, *a, &one, &one, about_a, pivots, b, &one, &one, about_b, &info);
    require(info == 0, "ScaLAPACK failed");
    for (int i = 0; i < LOCAL && column == 0; i++)
        require(fabs(b[i] - global(i, row)) < 1e-9, "ScaLAPACK's solution is wrong");
    Cblacs_gridexit(grid);
}

static void print_libraries(void) {
    char line[4096];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, " r-xp ") && strstr(line, "/libmpi")) fputs(strchr(line, '/'), stdout);
    fclose(maps);
}

int main(int argc, char **argv) {
    PetscInitializeNoArguments();
    fftw_mpi_init();
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(size == 4 && argc == 2, "usage: solvers fftw|scalapack|OPTIONS, on 4 ranks");
    if (!strcmp(argv[1], "fftw")) transform(30, 1);
    else if (!strcmp(argv[1], "scalapack")) scalapack();
    else poisson(48, argv[1]);
    print_libraries();
    return PetscFinalize();
}
