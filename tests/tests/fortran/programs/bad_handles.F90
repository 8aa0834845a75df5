! Handles that were freed, made up, or are of another kind.
#include "checks.F90"

program bad_handles
  use checks
  implicit none
  HANDLE(MPI_Comm) :: comm
  HANDLE(MPI_Datatype) :: datatype, types(1)
  HANDLE(MPI_Group) :: group
  HANDLE(MPI_Info) :: info
  HANDLE(MPI_Op) :: op
  HANDLE(MPI_Request) :: requests(1)
  HANDLE(MPI_Win) :: win
  HANDLE(MPI_File) :: file
  integer(MPI_ADDRESS_KIND) :: value
  integer :: bad(6), i, n, data(4), zeros(1) = 0
  logical :: flag
  call begin()
  call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN, e)
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN, e)
  call MPI_Comm_dup(world, comm, e)
  bad = [INTEGER_OF(comm), INTEGER_OF(MPI_ERRORS_RETURN), 123456, -2, huge(0), -huge(0)]
  call MPI_Comm_free(comm, e)
  do i = 1, size(bad)
    INTEGER_OF(comm) = bad(i)
    INTEGER_OF(datatype) = bad(i)
    INTEGER_OF(group) = bad(i)
    INTEGER_OF(info) = bad(i)
    INTEGER_OF(op) = bad(i)
    INTEGER_OF(requests) = bad(i)
    INTEGER_OF(win) = bad(i)
    INTEGER_OF(file) = bad(i)
    types = datatype
    call MPI_Send(data, 1, MPI_INTEGER, 0, 0, comm, e)
    FAILS_WITH(MPI_ERR_COMM)
    call MPI_Alltoallw(data, zeros, zeros, types, data, zeros, zeros, types, comm, e)
    FAILS_WITH(MPI_ERR_COMM)
    call MPI_Comm_get_attr(comm, MPI_TAG_UB, value, flag, e)
    FAILS_WITH(MPI_ERR_COMM)
    call MPI_Comm_set_attr(world, bad(i), 0_MPI_ADDRESS_KIND, e)
    FAILS_WITH(MPI_ERR_KEYVAL)
    call MPI_Recv(data(::2), 1, datatype, 0, 0, world, MPI_STATUS_IGNORE, e)
    FAILS_WITH(MPI_ERR_TYPE)
    call MPI_Type_create_struct(1, [1], [0_MPI_ADDRESS_KIND], types, datatype, e)
    FAILS_WITH(MPI_ERR_TYPE)
    call MPI_Group_size(group, n, e)
    FAILS_WITH(MPI_ERR_GROUP)
    call MPI_Info_set(info, 'a', 'b', e)
    FAILS_WITH(MPI_ERR_INFO)
    call MPI_Allreduce(MPI_IN_PLACE, data(::2), 1, MPI_INTEGER, op, world, e)
    FAILS_WITH(MPI_ERR_OP)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
    FAILS_WITH(MPI_ERR_REQUEST)
    call MPI_Win_get_attr(win, 1, value, flag, e)
    FAILS_WITH(MPI_ERR_WIN)
    call MPI_File_get_amode(file, n, e)
    FAILS_WITH(MPI_ERR_FILE)
  end do
  call MPI_Waitall(-1, requests, MPI_STATUSES_IGNORE, e)
  CHECK(e /= MPI_SUCCESS)
  call MPI_Type_create_f90_real(99, 1, datatype, e)
  FAILS_WITH(MPI_ERR_ARG)
  call MPI_Type_create_f90_integer(5, datatype, e)
  call MPI_Type_free(datatype, e)
  FAILS_WITH(MPI_ERR_TYPE)
  call finish()
end program
