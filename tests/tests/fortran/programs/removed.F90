! The calls that only MPICH's ABI still has.
#include "checks.F90"

program removed
  use checks
  implicit none
  integer :: data(9), first, fourth, types(3), bounds(3), handler, i
  call begin()
  call MPI_Address(data(1), first, e)
  call MPI_Address(data(4), fourth, e)
  call MPI_Type_hvector(2, 1, fourth - first, MPI_INTEGER, types(1), e)
  call MPI_Type_hindexed(2, [1, 1], [-4, 8], MPI_INTEGER, types(2), e)
  call MPI_Type_struct(2, [1, 1], [4, 16], [MPI_INTEGER, MPI_REAL], types(3), e)
  do i = 1, 3
    call MPI_Type_extent(types(i), bounds(i), e)
  end do
  CHECK(all(bounds == 16))
  call MPI_Type_lb(types(2), bounds(1), e)
  call MPI_Type_ub(types(2), bounds(2), e)
  CHECK(all(bounds(1:2) == [-4, 12]))
  call MPI_Errhandler_set(world, MPI_ERRORS_RETURN, e)
  call MPI_Errhandler_get(world, handler, e)
  CHECK(handler == MPI_ERRORS_RETURN)
  call finish()
end program
