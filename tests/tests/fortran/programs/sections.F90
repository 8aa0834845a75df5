! What only mpi_f08 has: array sections, large counts, and calls with no ierror.
#include "checks.F90"

program sections
  use checks
  implicit none
  integer :: pattern(6, 8), i
  pattern = reshape([(i, i = 1, 48)], shape(pattern))
  call begin()
  CHECK(MPI_SUBARRAYS_SUPPORTED .and. MPI_ASYNC_PROTECTS_NONBLOCKING)
  call rows_and_boxes()
  call with_derived_types()
  call collectives()
  call nonblocking_collectives()
  call large_counts_and_keywords()
  call mistakes()
  call finish()
contains

  subroutine rows_and_boxes()
    integer, asynchronous :: sent(6, 8), got(6, 8), expected(6, 8)
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: status
    integer :: n
    sent = pattern + 100 * me
    got = 0
    call MPI_Irecv(got(6:1:-2, 2:5), 12, MPI_INTEGER, left, 0, world, requests(1))
    call MPI_Barrier(world)
    ! Fewer than the section holds, and than the receiver has room for.
    call MPI_Isend(sent(2:3, :), 11, MPI_INTEGER, right, 0, world, requests(2))
    call MPI_Wait(requests(1), status)
    call MPI_Wait(requests(2), MPI_STATUS_IGNORE)
    call MPI_Get_count(status, MPI_INTEGER, n)
    expected = 0
    expected(6:1:-2, 2:5) = reshape(pattern(2:3, :) + 100 * left, [3, 4])
    expected(2, 5) = 0
    CHECK(n == 11 .and. all(got == expected))

    call MPI_Send_init(sent(1, :), 8, MPI_INTEGER, right, 1, world, requests(1))
    call MPI_Recv_init(got(5, :), 8, MPI_INTEGER, left, 1, world, requests(2))
    do n = 1, 2
      sent(1, :) = n * pattern(1, :)
      call MPI_Startall(2, requests)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      CHECK(all(got(5, :) == n * pattern(1, :)))
    end do
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
    call MPI_Sendrecv(sent(:, 3:2), 0, MPI_INTEGER, right, 2, got(4, 2:2), 1, MPI_INTEGER, left, 2, world, status)
    call of_assumed_size(sent)
  end subroutine

  subroutine of_assumed_size(array)
    integer :: array(6, *)
    call MPI_Bcast(array, 12, MPI_INTEGER, 0, world)
    CHECK(all(array(2:, 2) == pattern(2:, 2)))
  end subroutine

  ! Two receives at once, into different parts of one section.
  subroutine with_derived_types()
    integer, asynchronous :: got(6, 8)
    type(MPI_Datatype) :: edges(2)
    type(MPI_Request) :: requests(2)
    got = 0
    do i = 1, 2
      call MPI_Type_create_subarray(2, [3, 8], [1, 8], [2 * i - 2, 0], MPI_ORDER_FORTRAN, MPI_INTEGER, edges(i))
      call MPI_Type_commit(edges(i))
      call MPI_Irecv(got(::2, :), 1, edges(i), left, i, world, requests(i))
      call MPI_Type_free(edges(i))
    end do
    got(3, :) = -1
    call MPI_Send(pattern(2, :), 8, MPI_INTEGER, right, 2, world)
    call MPI_Send(pattern(1, :), 8, MPI_INTEGER, right, 1, world)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    CHECK(all(got(1, :) == pattern(1, :)) .and. all(got(5, :) == pattern(2, :)))
    CHECK(all(got(3, :) == -1) .and. all(got(2::2, :) == 0))
  end subroutine

  subroutine collectives()
    integer :: table(3, ranks), sums(6, 8)
    character(len=3) :: words(4)
    table = -1
    call MPI_Allgather(me, 1, MPI_INTEGER, table(2, :), 1, MPI_INTEGER, world)
    call MPI_Alltoall(table(2, :), 1, MPI_INTEGER, table(3, ranks:1:-1), 1, MPI_INTEGER, world)
    CHECK(all(table(1, :) == -1) .and. all(table(2, :) == [(i, i = 0, ranks - 1)]) .and. all(table(3, :) == me))
    sums = pattern
    call MPI_Allreduce(MPI_IN_PLACE, sums(2:3, ::2), 8, MPI_INTEGER, MPI_SUM, world)
    CHECK(all(sums(2:3, ::2) == ranks * pattern(2:3, ::2)) .and. all(sums(:, 2::2) == pattern(:, 2::2)))
    call MPI_Reduce_local(pattern(1, :), sums(6, :), 8, MPI_INTEGER, MPI_SUM)
    CHECK(all(sums(6, :) == pattern(1, :) + pattern(6, :)))
    words = merge('abc', 'xyz', me == 0)
    call MPI_Bcast(words(::2), 5, MPI_CHARACTER, 0, world)
    CHECK(me == 0 .or. all(words == ['abc', 'xyz', 'abz', 'xyz']))
  end subroutine

  subroutine nonblocking_collectives()
    integer, asynchronous :: sent(6, 8), sums(6, 8)
    type(MPI_Request) :: request
    logical :: done
    sent = pattern
    sums = 0
    call MPI_Iallreduce(sent(1, :), sums(2, :), 5, MPI_INTEGER, MPI_SUM, world, request)
    ! The call has no claim on the section's last elements.
    sums(2, 8) = -1
    done = .false.
    do while (.not. done)
      call MPI_Request_get_status(request, done, MPI_STATUS_IGNORE)
    end do
    CHECK(all(sums(2, :) == [ranks * pattern(1, :5), 0, 0, -1]))
    sums(2, 1) = -2
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    CHECK(sums(2, 1) == -2 .and. request == MPI_REQUEST_NULL)
  end subroutine

  subroutine large_counts_and_keywords()
    integer(MPI_COUNT_KIND), parameter :: many = 2_MPI_COUNT_KIND**33
    integer(MPI_COUNT_KIND) :: bytes, counts(4), large(3)
    integer(MPI_ADDRESS_KIND) :: addresses(1)
    type(MPI_Datatype) :: huge_type, parts(1)
    type(MPI_Status) :: status, again
    integer :: got(6, 8), plain(MPI_STATUS_SIZE), combiner, integers(1)
    call MPI_Type_contiguous(newtype=huge_type, oldtype=MPI_INTEGER, count=many)
    call MPI_Type_size(huge_type, bytes)
    call MPI_Type_get_envelope(huge_type, counts(1), counts(2), counts(3), counts(4), combiner)
    call MPI_Type_get_contents(huge_type, counts(1), counts(2), counts(3), counts(4), integers, addresses, large, parts)
    CHECK(bytes == 4 * many .and. large(1) == many .and. parts(1) == MPI_INTEGER)
    call MPI_Type_free(huge_type)
    call MPI_Sendrecv(comm=world, status=status, sendbuf=pattern(1, :), sendcount=8_MPI_COUNT_KIND, sendtype=MPI_INTEGER, &
      dest=right, sendtag=3, recvbuf=got(2, :), recvcount=8_MPI_COUNT_KIND, recvtype=MPI_INTEGER, source=left, recvtag=3)
    call MPI_Status_f082f(status, plain)
    call MPI_Status_f2f08(plain, again)
    call MPI_Get_count(again, MPI_INTEGER, bytes)
    CHECK(all(got(2, :) == pattern(1, :)) .and. plain(MPI_TAG) == 3 .and. bytes == 8)
  end subroutine

  subroutine mistakes()
    type(MPI_Request) :: request
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)
    call MPI_Irecv(pattern(1, :), 9, MPI_INTEGER, left, 0, world, request, e)
    FAILS_WITH(MPI_ERR_BUFFER)
    CHECK(request == MPI_REQUEST_NULL)
    call MPI_Send(pattern(1, :), -1, MPI_INTEGER, right, 0, world, e)
    FAILS_WITH(MPI_ERR_COUNT)
    call MPI_Comm_attach_buffer(world, pattern(1:3, :), 96, e)
    FAILS_WITH(MPI_ERR_BUFFER)
  end subroutine
end program
