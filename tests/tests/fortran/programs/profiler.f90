! Replaces one procedure of each module, and counts its calls.
module counts
  integer :: barriers = 0, broadcasts = 0
end module

subroutine MPI_Barrier(comm, ierror)
  use mpi, only: PMPI_Barrier
  use counts
  integer, intent(in) :: comm
  integer, intent(out) :: ierror
  barriers = barriers + 1
  call PMPI_Barrier(comm, ierror)
end subroutine

subroutine MPI_Bcast_f08ts(buffer, count, datatype, root, comm, ierror)
  use mpi_f08, only: PMPI_Bcast, MPI_Datatype, MPI_Comm
  use counts
  type(*), target :: buffer(..)
  integer, intent(in) :: count, root
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  integer, optional, intent(out) :: ierror
  broadcasts = broadcasts + 1
  call PMPI_Bcast(buffer, count, datatype, root, comm, ierror)
end subroutine

subroutine in_the_old_module()
  use mpi
  integer :: ierror
  call MPI_Barrier(MPI_COMM_WORLD, ierror)
end subroutine

program profiler
  use mpi_f08
  use counts
  integer :: rank, data(4)
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call in_the_old_module()
  data = rank + 1
  call MPI_Bcast(data(::2), 2, MPI_INTEGER, 0, MPI_COMM_WORLD)
  call MPI_F_sync_reg(data)
  if (barriers /= 1 .or. broadcasts /= 1 .or. any(data /= [1, rank + 1, 1, rank + 1])) error stop 1
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'ok'
end program
