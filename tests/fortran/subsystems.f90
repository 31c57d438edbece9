! What Fortran changes in spawning, windows, files and sessions. The program spawns itself.
program subsystems
  use mpi_f08
  implicit none
  type(MPI_Comm) :: parent
  character(len=16) :: argument
  integer :: rank

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_get_parent(parent)
  if (parent /= MPI_COMM_NULL) then
    call get_command_argument(1, argument)
    if (argument /= merge('a b', 'c  ', rank == 0) .or. command_argument_count() /= 2 - rank) call MPI_Abort(parent, 1)
    call MPI_Comm_disconnect(parent)
  else
    call spawning()
    call windows()
    call files()
    call sessions()
  end if
  call MPI_Finalize()

contains

  subroutine spawning()
    character(len=256) :: commands(2)
    character(len=8) :: arguments(2, 3)
    type(MPI_Comm) :: children
    call get_command_argument(0, commands(1))
    commands(2) = commands(1)
    arguments(1, :) = [' a b', 'x   ', '    ']
    arguments(2, :) = ['c', ' ', 'y']
    call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, MPI_COMM_WORLD, &
                                 children, MPI_ERRCODES_IGNORE)
    call MPI_Comm_disconnect(children)
  end subroutine

  subroutine windows()
    use iso_c_binding, only: c_ptr, c_f_pointer
    type(MPI_Win) :: win
    type(c_ptr) :: base
    integer, pointer, asynchronous :: exposed(:)
    integer, asynchronous :: table(2, 3)
    integer(MPI_ADDRESS_KIND) :: size, unit
    logical :: found
    call MPI_Win_allocate(12_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_SELF, base, win)
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, size, found)
    call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, unit, found)
    if (size /= 12 .or. unit /= 4) error stop 'attributes'
    call c_f_pointer(base, exposed, [3])
    exposed = 10
    table = reshape([1, 2, 3, 4, 5, 6], [2, 3])
    call MPI_Win_fence(0, win)
    call MPI_Accumulate(table(2, :), 3, MPI_INTEGER, 0, 0_MPI_ADDRESS_KIND, 3, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_fence(0, win)
    if (any(exposed /= [12, 14, 16])) error stop 'accumulate'
    call MPI_Win_free(win)
  end subroutine

  subroutine files()
    procedure(MPI_Datarep_conversion_function) :: negate
    procedure(MPI_Datarep_extent_function) :: state_as_extent
    type(MPI_File) :: file
    character(len=MPI_MAX_DATAREP_STRING) :: datarep
    integer(MPI_OFFSET_KIND) :: start
    type(MPI_Datatype) :: etype, filetype
    integer :: values(2)
    call MPI_Register_datarep('negated ', MPI_CONVERSION_FN_NULL, negate, state_as_extent, 4_MPI_ADDRESS_KIND)
    call MPI_File_open(MPI_COMM_SELF, 'data' // achar(48 + rank) // '  ', &
                       MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file)
    call MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'negated', MPI_INFO_NULL)
    call MPI_File_get_view(file, start, etype, filetype, datarep)
    call MPI_File_write(file, [1, 2], 2, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_read_at(file, start, values, 2, MPI_INTEGER, MPI_STATUS_IGNORE)
    if (datarep /= 'negated' .or. any(values /= [-1, -2])) error stop 'datarep'
    call MPI_File_close(file)
  end subroutine

  subroutine sessions()
    type(MPI_Session) :: session
    character(len=MPI_MAX_PSET_NAME_LEN) :: name
    integer :: length
    call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session)
    length = 0
    name = 'kept'
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name)
    if (name /= 'kept') error stop 'length alone'
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name)
    if (name /= 'mpi://WORLD' .or. length /= len_trim(name)) error stop 'name'
    call MPI_Session_finalize(session)
  end subroutine
end program

subroutine negate(userbuf, datatype, count, filebuf, position, state, ierror)
  use iso_c_binding, only: c_ptr, c_f_pointer
  use mpi_f08
  implicit none
  type(c_ptr), value :: userbuf, filebuf
  type(MPI_Datatype) :: datatype
  integer :: count, ierror
  integer(MPI_OFFSET_KIND) :: position
  integer(MPI_ADDRESS_KIND) :: state
  integer, pointer :: from(:), to(:)
  call c_f_pointer(userbuf, from, [position + count])
  call c_f_pointer(filebuf, to, [count])
  to = -from(position + 1:)
  ierror = merge(MPI_SUCCESS, MPI_ERR_ARG, datatype == MPI_INTEGER .and. state == 4)
end subroutine

subroutine state_as_extent(datatype, extent, state, ierror)
  use mpi_f08
  implicit none
  type(MPI_Datatype) :: datatype
  integer(MPI_ADDRESS_KIND) :: extent, state
  integer :: ierror
  extent = state
  ierror = merge(MPI_SUCCESS, MPI_ERR_ARG, datatype == MPI_INTEGER)
end subroutine
