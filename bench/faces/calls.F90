! The twin of ../rust-api/calls.c: 8-byte latency and rate between two ranks. F08 chooses mpi_f08 over mpi.
program calls
#ifdef F08
  use mpi_f08
#define REQUEST type(MPI_Request)
#else
  use mpi
#define REQUEST integer
#endif
  implicit none
  integer, parameter :: window = 64
  character(len=20) :: word
  integer :: rank, ranks, count, e
  double precision :: began, round_trip, per_window

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call get_command_argument(1, word)
  read (word, *, iostat=e) count
  if (e /= 0 .or. ranks /= 2 .or. count < 8) error stop 'usage: rankwire run -n 2 calls COUNT'

  call ping_pong(count / 10)
  call begin()
  call ping_pong(count)
  round_trip = (MPI_Wtime() - began) / count
  call stream(count / 80)
  call begin()
  call stream(count / 8)
  per_window = (MPI_Wtime() - began) / (count / 8)
  if (rank == 0) print '(a, f12.4)', 'latency', round_trip * 1e6 / 2, 'rate', window / per_window / 1e6
  call MPI_Finalize(e)
contains

  subroutine begin()
    call MPI_Barrier(MPI_COMM_WORLD, e)
    began = MPI_Wtime()
  end subroutine

  subroutine ping_pong(trips)
    integer, intent(in) :: trips
    integer(8) :: value
    integer :: i
    do i = 1, trips
      if (rank == 0) then
        value = i
        call MPI_Send(value, 1, MPI_INTEGER8, 1, 0, MPI_COMM_WORLD, e)
        call MPI_Recv(value, 1, MPI_INTEGER8, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
      else
        call MPI_Recv(value, 1, MPI_INTEGER8, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
        call MPI_Send(value, 1, MPI_INTEGER8, 0, 0, MPI_COMM_WORLD, e)
      end if
    end do
    if (trips > 0 .and. value /= trips) error stop 'wrong data'
  end subroutine

  subroutine stream(windows)
    integer, intent(in) :: windows
    integer(8), asynchronous :: values(window)
    REQUEST :: requests(window)
    integer :: i, j
    values = merge(windows, 0, rank == 0)
    do i = 1, windows
      if (rank == 0) then
        do j = 1, window
          call MPI_Isend(values(j), 1, MPI_INTEGER8, 1, 0, MPI_COMM_WORLD, requests(j), e)
        end do
        call MPI_Waitall(window, requests, MPI_STATUSES_IGNORE, e)
        call MPI_Recv(j, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
      else
        do j = 1, window
          call MPI_Irecv(values(j), 1, MPI_INTEGER8, 0, 0, MPI_COMM_WORLD, requests(j), e)
        end do
        call MPI_Waitall(window, requests, MPI_STATUSES_IGNORE, e)
        call MPI_Send(j, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, e)
      end if
    end do
    if (any(values /= windows)) error stop 'wrong data'
  end subroutine
end program
