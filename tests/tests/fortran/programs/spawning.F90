! Starts itself, with lists of arguments in each of Fortran's forms. A child sends its parent what it was given.
#include "checks.F90"

program spawning
  use checks
  implicit none
  HANDLE(MPI_Comm) :: other
  character(len=4096) :: self(2)
  character(len=8) :: words(2, 3), word
  character(len=24) :: line
  integer :: codes(2), i
  call begin()
  call MPI_Comm_get_parent(other, e)
  if (other /= MPI_COMM_NULL) then
    line = ''
    do i = 1, command_argument_count()
      call get_command_argument(i, word)
      line = trim(line) // '[' // trim(word) // ']'
    end do
    call MPI_Send(line, len(line), MPI_CHARACTER, 0, 0, other, e)
    call MPI_Comm_disconnect(other, e)
    call MPI_Finalize(e)
    stop
  end if

  call get_command_argument(0, self(1))
  self(2) = self(1)
  call MPI_Comm_spawn(self(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, world, other, MPI_ERRCODES_IGNORE, e)
  call hear([' '])
  words(1, :) = [character(len=8) :: ' a b', 'c', '']
  words(2, :) = [character(len=8) :: 'd', '', 'unused']
  call MPI_Comm_spawn(self(1), words(1, :), 1, MPI_INFO_NULL, 0, world, other, codes, e)
  call hear(['[a b][c]'])
  call MPI_Comm_spawn_multiple(2, self, MPI_ARGVS_NULL, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, world, other, codes, e)
  call hear([' ', ' '])
  ! Only the root's arguments count.
  if (me > 0) words = 'no end'
  call MPI_Comm_spawn_multiple(2, self, words, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, world, other, codes, e)
  call hear(['[a b][c]', '[d]     '])
  CHECK(all(codes == MPI_SUCCESS))
  call finish()
contains

  subroutine hear(expected)
    character(len=*), intent(in) :: expected(:)
    do i = 1, merge(size(expected), 0, me == 0)
      call MPI_Recv(line, len(line), MPI_CHARACTER, i - 1, 0, other, MPI_STATUS_IGNORE, e)
      CHECK(line == expected(i))
    end do
    call MPI_Comm_disconnect(other, e)
  end subroutine
end program
