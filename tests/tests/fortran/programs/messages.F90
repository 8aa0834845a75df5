! Messages, requests, datatypes and collectives, with their sentinels.
#include "checks.F90"

program messages
  use checks
  implicit none
  call begin()
  call statuses()
  call indices()
  call many_requests()
  call persistent_and_matched()
  call buffered()
  call absolute_addresses()
  call packing()
  call kinds()
  call collectives()
  call grid()
  call memory()
  call finish()
contains

  subroutine statuses()
    STATUS(status)
    integer :: got(3), n
    logical :: cancelled
    call MPI_Sendrecv([me, 7], 2, MPI_INTEGER, right, 5, got, 3, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, world, status, e)
    CHECK(e == MPI_SUCCESS .and. all(got(1:2) == [left, 7]))
    CHECK(FIELD(status, MPI_SOURCE) == left .and. FIELD(status, MPI_TAG) == 5)
    call MPI_Get_count(status, MPI_INTEGER, n, e)
    call MPI_Test_cancelled(status, cancelled, e)
    CHECK(n == 2 .and. .not. cancelled)
    call MPI_Recv(got, 3, MPI_INTEGER, MPI_PROC_NULL, 0, world, status, e)
    CHECK(FIELD(status, MPI_SOURCE) == MPI_PROC_NULL .and. FIELD(status, MPI_TAG) == MPI_ANY_TAG)
    call MPI_Barrier(world, e)
    call MPI_Sendrecv_replace(got, 1, MPI_INTEGER, right, 99, left, 99, world, MPI_STATUS_IGNORE, e)
    CHECK(FIELD(MPI_STATUS_IGNORE, MPI_TAG) /= 99)
  end subroutine

  subroutine indices()
    HANDLE(MPI_Request) :: requests(3)
    STATUSES(ended, 3)
    integer, asynchronous :: got(3)
    integer :: which, n, list(3), i
    logical :: flag
    do i = 1, 3
      call MPI_Irecv(got(i), 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, requests(i), e)
    end do
    call MPI_Testany(3, requests, which, flag, MPI_STATUS_IGNORE, e)
    CHECK(.not. flag .and. which == MPI_UNDEFINED)
    call MPI_Send(30, 1, MPI_INTEGER, 0, 3, MPI_COMM_SELF, e)
    call MPI_Waitany(3, requests, which, MPI_STATUS_IGNORE, e)
    CHECK(which == 3 .and. got(3) == 30 .and. requests(3) == MPI_REQUEST_NULL)
    call MPI_Send(10, 1, MPI_INTEGER, 0, 1, MPI_COMM_SELF, e)
    call MPI_Waitsome(3, requests, n, list, ended, e)
    CHECK(n == 1 .and. list(1) == 1 .and. FIELD_AT(ended, 1, MPI_TAG) == 1)
    call MPI_Send(20, 1, MPI_INTEGER, 0, 2, MPI_COMM_SELF, e)
    call MPI_Waitall(3, requests, ended, e)
    CHECK(all(got == [10, 20, 30]) .and. FIELD_AT(ended, 2, MPI_TAG) == 2)
    call MPI_Testsome(3, requests, n, list, MPI_STATUSES_IGNORE, e)
    CHECK(n == MPI_UNDEFINED)
  end subroutine

  subroutine many_requests()
    integer, parameter :: n = 300
    HANDLE(MPI_Request) :: requests(2 * n)
    integer, asynchronous :: sent(n), got(n)
    integer :: i
    sent = [(i + me, i = 1, n)]
    do i = 1, n
      call MPI_Irecv(got(i), 1, MPI_INTEGER, left, i, world, requests(i), e)
      call MPI_Isend(sent(i), 1, MPI_INTEGER, right, i, world, requests(n + i), e)
    end do
    call MPI_Waitall(2 * n, requests, MPI_STATUSES_IGNORE, e)
    CHECK(all(got == sent - me + left) .and. all(INTEGER_OF(requests) == INTEGER_OF(MPI_REQUEST_NULL)))
  end subroutine

  subroutine persistent_and_matched()
    HANDLE(MPI_Request) :: requests(1)
    HANDLE(MPI_Message) :: message
    double precision, asynchronous :: sent
    double precision :: got
    integer :: round
    call MPI_Send_init(sent, 1, MPI_DOUBLE_PRECISION, right, 1, world, requests(1), e)
    do round = 1, 2
      sent = round
      call MPI_Startall(1, requests, e)
      call MPI_Mprobe(left, 1, world, message, MPI_STATUS_IGNORE, e)
      call MPI_Mrecv(got, 1, MPI_DOUBLE_PRECISION, message, MPI_STATUS_IGNORE, e)
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
      CHECK(nint(got) == round .and. message == MPI_MESSAGE_NULL .and. requests(1) /= MPI_REQUEST_NULL)
    end do
    call MPI_Request_free(requests(1), e)
    CHECK(requests(1) == MPI_REQUEST_NULL)
  end subroutine

  subroutine buffered()
    character, target, save :: room(2000)
    character(len=5) :: got
    integer :: bytes
#ifdef F08
    type(c_ptr) :: detached
#else
    integer :: detached(2) = 77
#endif
    call MPI_Buffer_attach(room, size(room), e)
    call MPI_Bsend('hello', 5, MPI_CHARACTER, right, 2, world, e)
    call MPI_Recv(got, 5, MPI_CHARACTER, left, 2, world, MPI_STATUS_IGNORE, e)
    call MPI_Buffer_detach(detached, bytes, e)
    CHECK(got == 'hello' .and. bytes == size(room))
#ifdef F08
    CHECK(c_associated(detached, c_loc(room)))
#else
    CHECK(all(detached == 77))
#endif
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, e)
    call MPI_Bsend('again', 5, MPI_CHARACTER, right, 2, world, e)
    call MPI_Recv(got, 5, MPI_CHARACTER, left, 2, world, MPI_STATUS_IGNORE, e)
    call MPI_Buffer_detach(detached, bytes, e)
    CHECK(got == 'again')
  end subroutine

  subroutine absolute_addresses()
    integer, volatile :: number
    real, volatile :: reals(2)
    integer(MPI_ADDRESS_KIND) :: places(2), second, addresses(2)
    HANDLE(MPI_Datatype) :: both, parts(3)
    integer :: integers(3)
    number = me
    reals = me
    call MPI_Get_address(number, places(1), e)
    call MPI_Get_address(reals, places(2), e)
    call MPI_Get_address(reals(2), second, e)
    CHECK(MPI_Aint_diff(second, places(2)) == 4 .and. MPI_Aint_add(places(2), 4_MPI_ADDRESS_KIND) == second)
    call MPI_Type_create_struct(2, [1, 2], places, [MPI_INTEGER, MPI_REAL], both, e)
    call MPI_Type_commit(both, e)
    call MPI_Bcast(MPI_BOTTOM, 1, both, ranks - 1, world, e)
    CHECK(number == ranks - 1 .and. all(nint(reals) == ranks - 1))
    call MPI_Type_get_contents(both, 3, 2, 2, integers, addresses, parts, e)
    CHECK(all(integers == [2, 1, 2]) .and. all(addresses == places) .and. parts(1) == MPI_INTEGER .and. parts(2) == MPI_REAL)
    call MPI_Type_free(both, e)
    CHECK(both == MPI_DATATYPE_NULL)
  end subroutine

  subroutine packing()
    character(len=16) :: packed
    integer(MPI_ADDRESS_KIND) :: place
    integer :: position, got(2)
    position = 0
    call MPI_Pack(4, 1, MPI_INTEGER, packed, 16, position, world, e)
    call MPI_Pack(5, 1, MPI_INTEGER, packed, 16, position, world, e)
    position = 0
    call MPI_Unpack(packed, 16, position, got, 2, MPI_INTEGER, world, e)
    CHECK(position == 8 .and. all(got == [4, 5]))
    place = 0
    call MPI_Pack_external('external32  ', 65, 1, MPI_INTEGER, packed, 16_MPI_ADDRESS_KIND, place, e)
    CHECK(place == 4 .and. packed(4:4) == 'A')
  end subroutine

  subroutine kinds()
    integer, parameter :: long = selected_int_kind(12), precise = selected_real_kind(16)
    integer(long) :: number
    real(precise) :: third
    complex(selected_real_kind(10)) :: pair
    HANDLE(MPI_Datatype) :: datatype, again, parts(1)
    integer(MPI_ADDRESS_KIND) :: addresses(1)
    integer :: counts(3), combiner, integers(2)
    call MPI_Type_create_f90_integer(12, datatype, e)
    call MPI_Type_create_f90_integer(12, again, e)
    call MPI_Allreduce(10_long**11, number, 1, datatype, MPI_SUM, world, e)
    CHECK(number == ranks * 10_long**11 .and. datatype == again)
    call MPI_Type_create_f90_real(16, MPI_UNDEFINED, datatype, e)
    call MPI_Allreduce(me + 1 / 3.0_precise, third, 1, datatype, MPI_MIN, world, e)
    CHECK(abs(3 * third - 1) < 1e-17_precise)
    call MPI_Type_create_f90_complex(10, MPI_UNDEFINED, datatype, e)
    call MPI_Allreduce((1d0, 2d0), pair, 1, datatype, MPI_SUM, world, e)
    call MPI_Type_get_envelope(datatype, counts(1), counts(2), counts(3), combiner, e)
    CHECK(nint(aimag(pair)) == 2 * ranks .and. all(counts == [2, 0, 0]) .and. combiner == MPI_COMBINER_F90_COMPLEX)
    call MPI_Type_get_contents(datatype, 2, 0, 0, integers, addresses, parts, e)
    CHECK(all(integers == [10, MPI_UNDEFINED]))
#ifndef HEADER
    call MPI_Sizeof(pair, counts(1), e)
    call MPI_Sizeof(integers, counts(2), e)
    CHECK(counts(1) == 16 .and. counts(2) == 4)
#endif
  end subroutine

  subroutine collectives()
    integer :: sum, everyone(ranks), got(ranks), ones(ranks), places(ranks), i
    HANDLE(MPI_Datatype) :: types(ranks)
    double precision :: largest(2)
    logical :: any_last
    sum = me + 1
    call MPI_Allreduce(MPI_IN_PLACE, sum, 1, MPI_INTEGER, MPI_SUM, world, e)
    CHECK(sum == ranks * (ranks + 1) / 2)
    call MPI_Allreduce([dble(-me), dble(me)], largest, 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC, world, e)
    call MPI_Allreduce(me == ranks - 1, any_last, 1, MPI_LOGICAL, MPI_LOR, world, e)
    CHECK(nint(largest(2)) == ranks - 1 .and. any_last)
    everyone(me + 1) = me
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, everyone, 1, MPI_INTEGER, world, e)
    CHECK(all(everyone == [(i, i = 0, ranks - 1)]))
    ones = 1
    places = 4 * everyone
    types = MPI_INTEGER
    call MPI_Alltoallw(everyone + 10 * me, ones, places, types, got, ones, places, types, world, e)
    CHECK(all(got == me + 10 * everyone))
    call MPI_Alltoallw(MPI_IN_PLACE, ones, places, types, got, ones, places, types, world, e)
    CHECK(all(got == everyone + 10 * me))
  end subroutine

  subroutine grid()
    HANDLE(MPI_Comm) :: torus, row
    HANDLE(MPI_Group) :: group, first
    integer :: dims(2), coords(2), ranges(3, 1), n
    logical :: periods(2)
    call MPI_Cart_create(world, 2, [ranks, 1], [.true., .false.], .false., torus, e)
    call MPI_Cart_get(torus, 2, dims, periods, coords, e)
    CHECK(periods(1) .and. .not. periods(2) .and. all(coords == [me, 0]))
    call MPI_Cart_shift(torus, 1, 1, dims(1), dims(2), e)
    CHECK(all(dims == MPI_PROC_NULL))
    call MPI_Cart_sub(torus, [.false., .true.], row, e)
    call MPI_Comm_size(row, n, e)
    call MPI_Comm_free(row, e)
    CHECK(n == 1 .and. row == MPI_COMM_NULL)
    call MPI_Comm_group(torus, group, e)
    ranges(:, 1) = [0, ranks - 1, 2]
    call MPI_Group_range_incl(group, 1, ranges, first, e)
    call MPI_Group_size(first, n, e)
    CHECK(n == (ranks + 1) / 2)
    call MPI_Comm_free(torus, e)
  end subroutine

  subroutine memory()
    type(c_ptr) :: address
    real, pointer :: block(:)
    double precision :: began
    began = MPI_Wtime()
    call MPI_Alloc_mem(400_MPI_ADDRESS_KIND, MPI_INFO_NULL, address, e)
    call c_f_pointer(address, block, [100])
    block = 1
    call MPI_Free_mem(block, e)
    call MPI_Pcontrol(1)
    CHECK(e == MPI_SUCCESS .and. PMPI_Wtime() >= began .and. MPI_Wtick() > 0 .and. MPI_Wtick() < 1)
  end subroutine
end program
