/* Whole programs: conda-forge's PETSc and FFTW for MPICH, as they are. Prints milliseconds. */
#include "solvers.h"

static void report(const char *cell, double seconds) {
    if (rank == 0) printf("%s %.4f\n", cell, seconds * 1e3);
}

int main(int argc, char **argv) {
    PetscInitializeNoArguments();
    fftw_mpi_init();
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(argc == 2 && (!strcmp(argv[1], "petsc") || !strcmp(argv[1], "fftw")), "usage: solvers petsc|fftw");
    if (!strcmp(argv[1], "petsc")) {
        /* The first solve loads code and opens links. */
        poisson(32, "-ksp_type cg -pc_type gamg");
        report("petsc/cg-128x128", poisson(128, "-ksp_type cg -pc_type jacobi"));
        report("petsc/gamg-384x384", poisson(384, "-ksp_type cg -pc_type gamg"));
    } else {
        report("fftw/32x32x32", transform(32, 200));
        report("fftw/128x128x128", transform(128, 5));
    }
    return PetscFinalize();
}
