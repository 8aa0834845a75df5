! What the programs share. HEADER, MODULE or F08 chooses the binding, and the macros hide how they differ.
#ifdef F08
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status) :: name
#define STATUSES(name, n) type(MPI_Status) :: name(n)
#define FIELD(status, field) status%field
#define FIELD_AT(statuses, n, field) statuses(n)%field
#define INTEGER_OF(handle) handle%MPI_VAL
#else
#define HANDLE(kind) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define STATUSES(name, n) integer :: name(MPI_STATUS_SIZE, n)
#define FIELD(status, field) status(field)
#define FIELD_AT(statuses, n, field) statuses(field, n)
#define INTEGER_OF(handle) handle
#endif
#define CHECK(condition) call check(condition, __LINE__)
#define FAILS_WITH(class) call check(class_of(e) == class, __LINE__)

module checks
  use, intrinsic :: iso_c_binding
#if defined(F08)
  use mpi_f08
#elif defined(MODULE)
  use mpi
#endif
  implicit none
#ifdef HEADER
  include 'mpif.h'
#endif
  HANDLE(MPI_Comm) :: world
  integer :: me, ranks, left, right
  ! Every call's ierror.
  integer :: e

contains

  subroutine begin()
    call MPI_Init(e)
    world = MPI_COMM_WORLD
    call MPI_Comm_rank(world, me, e)
    call MPI_Comm_size(world, ranks, e)
    left = modulo(me - 1, ranks)
    right = modulo(me + 1, ranks)
  end subroutine

  subroutine finish()
    call MPI_Finalize(e)
    if (me == 0) print '(a)', 'ok'
  end subroutine

  subroutine check(condition, line)
    logical, intent(in) :: condition
    integer, intent(in) :: line
    if (condition) return
    print '(a, i0, a, i0)', 'rank ', me, ' failed the check in line ', line
    error stop 1
  end subroutine

  integer function class_of(code)
    integer, intent(in) :: code
    integer :: ignored
    call MPI_Error_class(code, class_of, ignored)
  end function
end module
