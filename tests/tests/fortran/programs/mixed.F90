! Handles, statuses, attributes and requests that pass between Fortran and mixed.c.
#include "checks.F90"

program mixed
  use checks
  implicit none
  interface
    integer(c_int) function in_c(comm, keys, status, ignored, request) bind(C)
      import
      integer(c_int) :: comm, keys(2), request
      type(*) :: status(*), ignored
    end function
    integer(c_intptr_t) function address_in_c() bind(C)
      import
    end function
    integer(c_intptr_t) function deleted_in_c() bind(C)
      import
    end function
  end interface
  HANDLE(MPI_Comm) :: comm, twin
  HANDLE(MPI_Request) :: request
  STATUSES(status, 1)
  integer(MPI_ADDRESS_KIND) :: value
  integer :: keys(2), got
  logical :: found
  call begin()
  call MPI_Comm_dup(world, comm, e)
  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, keys(1), 0_MPI_ADDRESS_KIND, e)
  call MPI_Comm_set_attr(comm, keys(1), 2_MPI_ADDRESS_KIND**40, e)
#ifdef F08
  call MPI_Sendrecv(me, 1, MPI_INTEGER, right, 6, got, 1, MPI_INTEGER, left, 6, comm, status(1), e)
  CHECK(in_c(comm%MPI_VAL, keys, status, MPI_STATUS_IGNORE, request%MPI_VAL) == 0)
#else
  call MPI_Sendrecv(me, 1, MPI_INTEGER, right, 6, got, 1, MPI_INTEGER, left, 6, comm, status, e)
  CHECK(in_c(comm, keys, status, MPI_STATUS_IGNORE(1), request) == 0)
#endif
  call MPI_Recv(got, 1, MPI_INTEGER, left, 7, comm, MPI_STATUS_IGNORE, e)
  call MPI_Wait(request, MPI_STATUS_IGNORE, e)
  CHECK(got == 42 .and. request == MPI_REQUEST_NULL)
  call MPI_Comm_get_attr(comm, keys(1), value, found, e)
  CHECK(found .and. value == address_in_c())

  ! C's key has C's callbacks, which see the address of Fortran's integer.
  call MPI_Comm_set_attr(comm, keys(2), 9_MPI_ADDRESS_KIND, e)
  call MPI_Comm_dup(comm, twin, e)
  call MPI_Comm_free(comm, e)
  call MPI_Comm_get_attr(twin, keys(2), value, found, e)
  CHECK(found .and. value == 9 .and. deleted_in_c() == 9)
  call MPI_Comm_free(twin, e)
  call finish()
end program
