! The chapters whose arguments Fortran passes in ways of their own: graphs, windows, files, sessions and more.
#include "checks.F90"

module callbacks
  use checks
  implicit none
  integer :: freed = 0, cancelled = 0
contains

  subroutine query(state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    STATUS(status)
    integer :: ierror
    call MPI_Status_set_elements(status, MPI_REAL, int(state), ierror)
    call MPI_Status_set_cancelled(status, .true., ierror)
    FIELD(status, MPI_TAG) = 8
  end subroutine

  subroutine release(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    freed = freed + int(state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: ierror
    if (.not. complete) cancelled = int(state)
    ierror = MPI_SUCCESS
  end subroutine

  ! Writes each integer with the state added.
  subroutine shift(from, datatype, count, to, position, state, ierror)
    HANDLE(MPI_Datatype) :: datatype
    integer :: count, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    integer, pointer :: memory(:), file(:)
#ifdef F08
    type(c_ptr), value :: from, to
    call c_f_pointer(from, memory, [position + count])
    call c_f_pointer(to, file, [count])
#else
    integer, target :: from(position + count), to(count)
    memory => from
    file => to
#endif
    file = memory(position + 1:) + int(state)
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine

  subroutine four_bytes(datatype, extent, state, ierror)
    HANDLE(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, state
    integer :: ierror
    extent = 4
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .and. state == 20)
  end subroutine
end module

program chapters
  use callbacks
  implicit none
  integer, parameter :: A = MPI_ADDRESS_KIND
  call begin()
  call graphs()
  call generalized()
  call partitioned()
  call persistent_collective()
  call windows()
  call files()
  call sessions()
  call finish()
contains

  subroutine graphs()
    HANDLE(MPI_Comm) :: graph
    HANDLE(MPI_Datatype) :: types(2)
    integer :: in, out, got(2)
    logical :: weighted
    call MPI_Dist_graph_create_adjacent(world, 0, [0], MPI_WEIGHTS_EMPTY, 0, [0], MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, in, out, weighted, e)
    CHECK(in == 0 .and. weighted)
    call MPI_Comm_free(graph, e)
    call MPI_Dist_graph_create_adjacent(world, 2, [left, left], MPI_UNWEIGHTED, 2, [right, right], MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, in, out, weighted, e)
    CHECK(in == 2 .and. .not. weighted)
    types = MPI_INTEGER
    call MPI_Neighbor_alltoallw([me, 5], [1, 1], [0_A, 4_A], types, got, [1, 1], [0_A, 4_A], types, graph, e)
    CHECK(sum(got) == left + 5)
    call MPI_Comm_free(graph, e)
  end subroutine

  subroutine generalized()
    HANDLE(MPI_Request) :: request
    STATUS(status)
    integer :: n
    logical :: flag
    call MPI_Grequest_start(query, release, cancel, 3_A, request, e)
    call MPI_Cancel(request, e)
    call MPI_Grequest_complete(request, e)
    call MPI_Wait(request, status, e)
    call MPI_Get_count(status, MPI_REAL, n, e)
    call MPI_Test_cancelled(status, flag, e)
    CHECK(n == 3 .and. flag .and. FIELD(status, MPI_TAG) == 8 .and. freed == 3 .and. cancelled == 3)
  end subroutine

  subroutine partitioned()
    HANDLE(MPI_Request) :: requests(2)
    integer, asynchronous :: sent(4), got(4)
    sent = me
    call MPI_Psend_init(sent, 2, 2_MPI_COUNT_KIND, MPI_INTEGER, right, 0, world, MPI_INFO_NULL, requests(1), e)
    call MPI_Precv_init(got, 2, 2_MPI_COUNT_KIND, MPI_INTEGER, left, 0, world, MPI_INFO_NULL, requests(2), e)
    call MPI_Startall(2, requests, e)
    call MPI_Pready_list(2, [1, 0], requests(1), e)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    CHECK(all(got == left))
    call MPI_Request_free(requests(1), e)
    call MPI_Request_free(requests(2), e)
  end subroutine

  ! mpi_f08 is given every other element, where the others are given every one.
#ifdef F08
#define SOME(array) array(::2)
#else
#define SOME(array) array(:3)
#endif

  subroutine persistent_collective()
    HANDLE(MPI_Request) :: request
    integer, asynchronous :: sent(6), sums(6)
    integer :: round
    sums = 0
    call MPI_Allreduce_init(SOME(sent), SOME(sums), 3, MPI_INTEGER, MPI_SUM, world, MPI_INFO_NULL, request, e)
    do round = 1, 2
      SOME(sent) = [1, 2, 3] * round
      call MPI_Start(request, e)
      call MPI_Wait(request, MPI_STATUS_IGNORE, e)
      CHECK(all(SOME(sums) == [1, 2, 3] * round * ranks) .and. count(sums /= 0) == 3)
    end do
    call MPI_Request_free(request, e)
  end subroutine

  subroutine windows()
    HANDLE(MPI_Win) :: win
    type(c_ptr) :: base
    integer, pointer, asynchronous :: memory(:)
    integer, asynchronous :: local(6)
    integer(A) :: value
    integer :: key
    logical :: found
    call MPI_Win_allocate(12_A, 4, MPI_INFO_NULL, world, base, win, e)
    call c_f_pointer(base, memory, [3])
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, e)
    CHECK(found .and. value == transfer(base, value))
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, e)
    CHECK(value == 12)
    call MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, value, found, e)
    CHECK(value == MPI_WIN_FLAVOR_ALLOCATE)
    call MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, MPI_WIN_NULL_DELETE_FN, key, 0_A, e)
    call MPI_Win_set_attr(win, key, -5_A, e)
    call MPI_Win_get_attr(win, key, value, found, e)
    CHECK(found .and. value == -5)
    memory = 100
    local = 0
    SOME(local) = [1, 2, 3] + me
    call MPI_Win_fence(0, win, e)
    call MPI_Accumulate(SOME(local), 3, MPI_INTEGER, right, 0_A, 3, MPI_INTEGER, MPI_SUM, win, e)
    call MPI_Win_fence(0, win, e)
    CHECK(all(memory == [101, 102, 103] + left))
    call MPI_Get(SOME(local), 3, MPI_INTEGER, right, 0_A, 3, MPI_INTEGER, win, e)
    call MPI_Win_fence(0, win, e)
    CHECK(all(SOME(local) == [101, 102, 103] + me) .and. count(local /= 0) == 3)
    call MPI_Win_free(win, e)
    CHECK(win == MPI_WIN_NULL)
  end subroutine

  subroutine files()
    HANDLE(MPI_File) :: file
    HANDLE(MPI_Datatype) :: etype, filetype
    integer(MPI_OFFSET_KIND) :: offset
    character(len=MPI_MAX_DATAREP_STRING) :: datarep
    integer, asynchronous :: data(6)
    logical :: atomic
    call MPI_File_open(world, 'absent/file', MPI_MODE_RDONLY, MPI_INFO_NULL, file, e)
    FAILS_WITH(MPI_ERR_NO_SUCH_FILE)
    call MPI_File_open(world, 'chapters.data   ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file, e)
    inquire (file='chapters.data', exist=atomic)
    CHECK(e == MPI_SUCCESS .and. atomic)
    call MPI_File_set_view(file, 8_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'native', MPI_INFO_NULL, e)
    call MPI_File_get_view(file, offset, etype, filetype, datarep, e)
    CHECK(offset == 8 .and. etype == MPI_INTEGER .and. datarep == 'native')
    call MPI_File_set_atomicity(file, .true., e)
    call MPI_File_get_atomicity(file, atomic, e)
    data = 0
    SOME(data) = [1, 2, 3] + me
    call MPI_File_write_at_all(file, 3_MPI_OFFSET_KIND * me, SOME(data), 3, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_Barrier(world, e)
    call MPI_File_read_at_all_begin(file, 3_MPI_OFFSET_KIND * left, SOME(data), 3, MPI_INTEGER, e)
    call MPI_File_read_at_all_end(file, SOME(data), MPI_STATUS_IGNORE, e)
    CHECK(atomic .and. all(SOME(data) == [1, 2, 3] + left) .and. count(data /= 0) == 3)
    call MPI_Register_datarep('shifted ', MPI_CONVERSION_FN_NULL, shift, four_bytes, 20_A, e)
    call MPI_File_set_view(file, 4_MPI_OFFSET_KIND * me, MPI_INTEGER, MPI_INTEGER, 'shifted', MPI_INFO_NULL, e)
    call MPI_File_write_at(file, 100_MPI_OFFSET_KIND, me, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_read_at(file, 100_MPI_OFFSET_KIND, data, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    CHECK(e == MPI_SUCCESS .and. data(1) == me + 20)
    call MPI_File_close(file, e)
    CHECK(file == MPI_FILE_NULL)
  end subroutine

  subroutine sessions()
    HANDLE(MPI_Session) :: session
    HANDLE(MPI_Group) :: group
    HANDLE(MPI_Comm) :: comm
    character(len=MPI_MAX_PSET_NAME_LEN) :: name
    integer :: n
    call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session, e)
    n = len(name)
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, n, name, e)
    CHECK(name == 'mpi://WORLD')
    call MPI_Group_from_session_pset(session, name, group, e)
    call MPI_Comm_create_from_group(group, 'chapters', MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, comm, e)
    call MPI_Comm_size(comm, n, e)
    CHECK(n == ranks)
    call MPI_Group_free(group, e)
    call MPI_Comm_free(comm, e)
    call MPI_Session_finalize(session, e)
  end subroutine
end program
