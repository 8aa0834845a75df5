! Strings, attributes, callbacks and errors.
#include "checks.F90"

module callbacks
  use checks
  implicit none
  integer(MPI_ADDRESS_KIND) :: deleted = 0
  integer :: handled = MPI_SUCCESS
contains

  subroutine add_state(old, key, state, value, copy, keep, ierror)
    HANDLE(MPI_Comm) :: old
    integer :: key, ierror
    integer(MPI_ADDRESS_KIND) :: state, value, copy
    logical :: keep
    CHECK(old == world .and. key /= MPI_KEYVAL_INVALID)
    copy = value + state
    keep = .true.
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, key, value, state, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: key, ierror
    integer(MPI_ADDRESS_KIND) :: value, state
    CHECK(comm /= MPI_COMM_NULL .and. key /= MPI_KEYVAL_INVALID .and. state == 5)
    deleted = value
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
    CHECK(comm == world)
    handled = code
  end subroutine

  ! Appends decimal digits, which does not commute.
  subroutine append(from, to, n, datatype)
    HANDLE(MPI_Datatype) :: datatype
    integer :: n
#ifdef F08
    type(c_ptr), value :: from, to
    integer, pointer :: a(:), b(:)
    call c_f_pointer(from, a, [n])
    call c_f_pointer(to, b, [n])
#else
    integer, target :: from(n), to(n)
    integer, pointer :: a(:), b(:)
    a => from
    b => to
#endif
    CHECK(datatype == MPI_INTEGER)
    b = a * 10**(1 + int(log10(real(b)))) + b
  end subroutine
end module

program objects
  use callbacks
  implicit none
  call begin()
  call names()
  call info_values()
  call attributes()
  call operation()
  call errors()
  call finish()
contains

  subroutine names()
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=MPI_MAX_PROCESSOR_NAME) :: host
    integer :: n
    call MPI_Comm_set_name(world, '  my world   ', e)
    name = repeat('x', len(name))
    call MPI_Comm_get_name(world, name, n, e)
    CHECK(name(n - 7:) == 'my world' .and. n == len_trim(name))
    call MPI_Type_get_name(MPI_DOUBLE_PRECISION, name, n, e)
    CHECK(name == 'MPI_DOUBLE_PRECISION' .and. n == 20)
    call MPI_Get_processor_name(host, n, e)
    CHECK(n > 0 .and. n == len_trim(host) .and. index(host, achar(0)) == 0)
  end subroutine

  subroutine info_values()
    HANDLE(MPI_Info) :: info
    character(len=MPI_MAX_INFO_KEY) :: key
    character(len=12) :: value
    integer :: n
    logical :: found
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, '  colour ', ' dark red  ', e)
    call MPI_Info_get_nthkey(info, 0, key, e)
    call MPI_Info_get(info, 'colour', len(value), value, found, e)
    CHECK(key == 'colour' .and. found .and. value == 'dark red')
    n = 0
    call MPI_Info_get_string(info, 'colour', n, value, found, e)
    CHECK(found .and. n == 8)
    n = 4
    call MPI_Info_get_string(info, 'colour', n, value, found, e)
    CHECK(value == 'dark' .and. n == 8)
    call MPI_Info_get_string(info, 'shape', n, value, found, e)
    CHECK(.not. found .and. n == 8)
    call MPI_Info_free(info, e)
    call MPI_Info_create_env(info, e)
    CHECK(info /= MPI_INFO_NULL)
    call MPI_Info_free(info, e)
  end subroutine

  subroutine attributes()
    integer(MPI_ADDRESS_KIND), parameter :: large = 2_MPI_ADDRESS_KIND**40, state = 5
    integer(MPI_ADDRESS_KIND) :: value
    HANDLE(MPI_Comm) :: twin
    HANDLE(MPI_Datatype) :: datatype, copy
    integer :: key, dropped
    logical :: found
    call MPI_Comm_get_attr(world, MPI_TAG_UB, value, found, e)
    CHECK(found .and. value >= 32767 .and. value <= huge(0))
    call MPI_Comm_get_attr(world, MPI_IO, value, found, e)
    CHECK(found .and. value == MPI_ANY_SOURCE)

    call MPI_Comm_create_keyval(add_state, note_deletion, key, state, e)
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, dropped, state, e)
    call MPI_Comm_set_attr(world, key, large, e)
    call MPI_Comm_set_attr(world, dropped, large, e)
    call MPI_Comm_dup(world, twin, e)
    call MPI_Comm_get_attr(twin, dropped, value, found, e)
    CHECK(.not. found)
    call MPI_Comm_get_attr(twin, key, value, found, e)
    CHECK(found .and. value == large + 5)
    call MPI_Comm_free(twin, e)
    CHECK(deleted == large + 5)
    call MPI_Comm_delete_attr(world, key, e)
    call MPI_Comm_free_keyval(key, e)
    CHECK(deleted == large .and. key == MPI_KEYVAL_INVALID)

    call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, key, state, e)
    call MPI_Type_contiguous(2, MPI_REAL, datatype, e)
    call MPI_Type_set_attr(datatype, key, -large, e)
    call MPI_Type_dup(datatype, copy, e)
    call MPI_Type_free(datatype, e)
    call MPI_Type_get_attr(copy, key, value, found, e)
    CHECK(found .and. value == -large)
    call MPI_Type_free(copy, e)
  end subroutine

  subroutine operation()
    HANDLE(MPI_Op) :: op
    integer :: digits(2)
    logical :: commutes
    call MPI_Op_create(append, .false., op, e)
    call MPI_Op_commutative(op, commutes, e)
    call MPI_Scan([me + 1, 7], digits, 2, MPI_INTEGER, op, world, e)
    CHECK(.not. commutes .and. all(digits == [123456, 777777] / 10**(5 - me)))
    call MPI_Op_free(op, e)
  end subroutine

  subroutine errors()
    HANDLE(MPI_Errhandler) :: handler
    character(len=MPI_MAX_ERROR_STRING) :: text
    integer :: code, n
    call MPI_Comm_create_errhandler(note_error, handler, e)
    call MPI_Comm_set_errhandler(world, handler, e)
    call MPI_Errhandler_free(handler, e)
    call MPI_Send(1, 1, MPI_INTEGER, ranks, 0, world, e)
    FAILS_WITH(MPI_ERR_RANK)
    CHECK(class_of(handled) == MPI_ERR_RANK)
    call MPI_Add_error_code(MPI_ERR_OTHER, code, e)
    call MPI_Add_error_string(code, 'out of cheese   ', e)
    call MPI_Error_string(code, text, n, e)
    CHECK(text == 'out of cheese' .and. n == 13)
  end subroutine
end program
