/* A PETSc solve and an FFTW transform. Each checks its result, and returns the seconds that the slowest rank took. */
#include <complex.h> /* before FFTW, which then uses its type */
#include <fftw3-mpi.h>
#include <math.h>
#include <petscksp.h>

#include "measure.h"

static double largest(double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return value;
}

/* Poisson's equation on a square of side * side points, from assembly on, by the solver that `options` choose. */
static double poisson(int side, const char *options) {
    Mat matrix;
    Vec known, right, found;
    KSP solver;
    PetscInt first, end, n = side * side;
    PetscReal error;
    PetscOptionsClear(NULL);
    PetscOptionsInsertString(NULL, options);
    PetscPushErrorHandler(PetscMPIAbortErrorHandler, NULL);
    MPI_Barrier(WORLD);
    double began = now();

    MatCreateAIJ(WORLD, PETSC_DECIDE, PETSC_DECIDE, n, n, 5, NULL, 4, NULL, &matrix);
    MatCreateVecs(matrix, &known, &right);
    VecDuplicate(known, &found);
    MatGetOwnershipRange(matrix, &first, &end);
    for (PetscInt i = first; i < end; i++) {
        PetscInt x = i % side, below = i + side < n ? i + side : -1;
        PetscInt columns[] = {i, x > 0 ? i - 1 : -1, x + 1 < side ? i + 1 : -1, i - side, below};
        MatSetValues(matrix, 1, &i, 5, columns, (PetscScalar[]){4, -1, -1, -1, -1}, INSERT_VALUES);
        VecSetValue(known, i, 2 + sin(i), INSERT_VALUES);
    }
    MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY), MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY);
    VecAssemblyBegin(known), VecAssemblyEnd(known);
    MatMult(matrix, known, right);

    KSPCreate(WORLD, &solver);
    KSPSetOperators(solver, matrix, matrix);
    KSPSetTolerances(solver, 1e-11, PETSC_DEFAULT, PETSC_DEFAULT, 100000);
    KSPSetFromOptions(solver);
    KSPSolve(solver, right, found);
    double seconds = now() - began;

    VecAXPY(found, -1, known);
    VecNorm(found, NORM_INFINITY, &error);
    require(error < 1e-5, "PETSc's solution is wrong");
    KSPDestroy(&solver), MatDestroy(&matrix), VecDestroy(&known), VecDestroy(&right), VecDestroy(&found);
    return largest(seconds);
}

/* Transforms a plane wave in a cube `repeats` times. Its spectrum is one peak. */
static double transform(ptrdiff_t side, int repeats) {
    ptrdiff_t planes, first, cells = side * side * side;
    ptrdiff_t room = fftw_mpi_local_size_3d(side, side, side, WORLD, &planes, &first);
    fftw_complex *wave = fftw_alloc_complex(room), *spectrum = fftw_alloc_complex(room);
    /* A measured plan would differ from run to run. */
    fftw_plan plan = fftw_mpi_plan_dft_3d(side, side, side, wave, spectrum, WORLD, FFTW_FORWARD, FFTW_ESTIMATE);
    ptrdiff_t own = planes * side * side, start = first * side * side, peak = ((side - 3) * side + 5) * side + 2;
    for (ptrdiff_t i = 0; i < own; i++) {
        ptrdiff_t x = (start + i) / (side * side), y = i / side % side, z = i % side;
        wave[i] = cexp(2 * M_PI * I * ((side - 3) * x + 5 * y + 2 * z) / side);
    }
    fftw_execute(plan);
    MPI_Barrier(WORLD);
    double began = now();
    for (int i = 0; i < repeats; i++) fftw_execute(plan);
    double seconds = now() - began;

    for (ptrdiff_t i = 0; i < own; i++)
        require(cabs(spectrum[i] / cells - (start + i == peak)) < 1e-9, "FFTW's spectrum is wrong");
    fftw_destroy_plan(plan), fftw_free(wave), fftw_free(spectrum);
    return largest(seconds) / repeats;
}
