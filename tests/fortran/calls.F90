! What differs from C, through each of the three interfaces: -DUSE_MPI, -DUSE_F08, or mpif.h.
#if defined(USE_F08)
#define USES use mpi_f08
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status) :: name
#define STATUSES(name, n) type(MPI_Status) :: name(n)
#define FIELD(status, field) status%field
#define VAL(handle) handle%MPI_VAL
#else
#define USES use mpi
#define HANDLE(kind) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define STATUSES(name, n) integer :: name(MPI_STATUS_SIZE, n)
#define FIELD(status, field) status(field)
#define VAL(handle) handle
#endif
#define CHECK(claim) if (.not. (claim)) call fail(__LINE__)

module calls
#if defined(USE_F08) || defined(USE_MPI)
  USES
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: rank, ranks, e, deleted = 0, handled = 0
  integer, parameter :: A = MPI_ADDRESS_KIND

  interface
    subroutine set_in_c(comm, key, address) bind(C)
      integer, value :: comm, key
      integer(8) :: address
    end subroutine
    integer(8) function read_in_c(comm, key) bind(C)
      integer, value :: comm, key
    end function
  end interface

contains

  subroutine fail(line)
    integer :: line
    print *, 'rank', rank, 'failed at line', line
    error stop
  end subroutine

  subroutine messages()
    HANDLE(MPI_Request) :: requests(2)
    STATUS(status)
    STATUSES(statuses, 2)
    integer :: got, index, count, indices(2)
    requests(1) = MPI_REQUEST_NULL
    call MPI_Irecv(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, requests(2), e)
    call MPI_Send(rank, 1, MPI_INTEGER, mod(rank + 1, ranks), 7, MPI_COMM_WORLD, e)
    call MPI_Waitany(2, requests, index, status, e)
    call MPI_Get_count(status, MPI_INTEGER, count, e)
#ifndef PEER
    call MPI_F_sync_reg(got)
#endif
    CHECK(index == 2 .and. count == 1 .and. requests(2) == MPI_REQUEST_NULL)
    CHECK(FIELD(status, MPI_TAG) == 7 .and. FIELD(status, MPI_SOURCE) == got .and. mod(got + 1, ranks) == rank)
    call MPI_Waitany(2, requests, index, MPI_STATUS_IGNORE, e)
    CHECK(index == MPI_UNDEFINED)
    call MPI_Ibarrier(MPI_COMM_WORLD, requests(2), e)
    call MPI_Waitsome(2, requests, count, indices, statuses, e)
    CHECK(count == 1 .and. indices(1) == 2)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    CHECK(e == MPI_SUCCESS)
  end subroutine

  subroutine sentinels()
    HANDLE(MPI_Datatype) :: absolute, types(1)
    HANDLE(MPI_Comm) :: graph
    integer, volatile :: value
    integer :: none(1), in, out
    integer(A) :: addresses(1)
    logical :: weighted
    value = 1
    call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
    CHECK(value == ranks)
    value = rank + 5
    types = MPI_INTEGER
    call MPI_Get_address(value, addresses(1), e)
#ifndef PEER
    CHECK(MPI_Aint_diff(MPI_Aint_add(addresses(1), 4_A), addresses(1)) == 4)
#endif
    call MPI_Type_create_struct(1, [1], addresses, types, absolute, e)
    call MPI_Type_commit(absolute, e)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, MPI_COMM_WORLD, e)
    call MPI_Type_free(absolute, e)
    CHECK(value == 5 .and. absolute == MPI_DATATYPE_NULL)
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 0, none, MPI_UNWEIGHTED, 0, none, MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, in, out, weighted, e)
    CHECK(.not. weighted)
    call MPI_Comm_free(graph, e)
  end subroutine

  subroutine strings()
    HANDLE(MPI_Info) :: info
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=8) :: value
    integer :: length
    logical :: found
    call MPI_Comm_set_name(MPI_COMM_SELF, ' my own  ', e)
    name = repeat('x', len(name))
    call MPI_Comm_get_name(MPI_COMM_SELF, name, length, e)
    CHECK(name == ' my own' .and. length == 7)
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, ' key ', '  a value  ', e)
    value = 'kept'
    call MPI_Info_get(info, 'other', 8, value, found, e)
    CHECK(.not. found .and. value == 'kept')
    call MPI_Info_get(info, 'key', 8, value, found, e)
    CHECK(found .and. value == 'a value')
#ifndef PEER
    length = 3
    call MPI_Info_get_string(info, 'key', length, value, found, e)
    CHECK(value == 'a v' .and. length == 7)
#endif
    call MPI_Info_free(info, e)
  end subroutine

  subroutine add_state(comm, key, state, in, out, flag, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: key, ierror
    integer(A) :: state, in, out
    logical :: flag
    out = in + state
    flag = comm == MPI_COMM_WORLD
    ierror = MPI_SUCCESS
  end subroutine

  subroutine count_deleted(comm, key, value, state, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: key, ierror
    integer(A) :: value, state
    deleted = deleted + int(value - 2_A**40)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine attributes()
    HANDLE(MPI_Comm) :: copy
    integer :: adding, copying
    integer(A) :: value, address
    logical :: found
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, e)
    CHECK(found .and. value >= 32767 .and. value <= huge(0))
    call MPI_Comm_create_keyval(add_state, count_deleted, adding, 10_A, e)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, copying, 0_A, e)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, adding, 2_A**40 + 1, e)
    call set_in_c(VAL(MPI_COMM_WORLD), copying, address)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
    call MPI_Comm_delete_attr(MPI_COMM_WORLD, adding, e)
    call MPI_Comm_get_attr(copy, adding, value, found, e)
    CHECK(found .and. value == 2_A**40 + 11)
    CHECK(read_in_c(VAL(copy), adding) == value)
    call MPI_Comm_get_attr(copy, copying, value, found, e)
    CHECK(found .and. value == address)
    CHECK(read_in_c(VAL(copy), copying) == 42)
    call MPI_Comm_free(copy, e)
    CHECK(deleted == 12)
  end subroutine

  subroutine multiply(invec, inoutvec, length, datatype)
    use iso_c_binding, only: c_ptr, c_f_pointer
    type(c_ptr), value :: invec, inoutvec
    integer :: length
    HANDLE(MPI_Datatype) :: datatype
    integer, pointer :: in(:), inout(:)
    call c_f_pointer(invec, in, [length])
    call c_f_pointer(inoutvec, inout, [length])
    if (datatype == MPI_INTEGER) inout = in * inout
  end subroutine

  subroutine note_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code, ignored
    if (comm == MPI_COMM_WORLD) call MPI_Error_class(code, handled, ignored)
  end subroutine

  subroutine query(state, status, ierror)
    integer(A) :: state
    STATUS(status)
    integer :: ierror
    FIELD(status, MPI_TAG) = int(state)
    call MPI_Status_set_cancelled(status, .false., ierror)
  end subroutine

  subroutine release(state, ierror)
    integer(A) :: state
    integer :: ierror
    state = 0
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(A) :: state
    logical :: complete
    integer :: ierror
    if (.not. complete) state = state + 1
    ierror = MPI_SUCCESS
  end subroutine

  subroutine callbacks()
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Errhandler) :: handler
    HANDLE(MPI_Request) :: request
    STATUS(status)
    integer :: product
    integer(A), volatile :: state
    call MPI_Op_create(multiply, .true., op, e)
    call MPI_Allreduce(2, product, 1, MPI_INTEGER, op, MPI_COMM_WORLD, e)
    CHECK(product == 2**ranks)
    call MPI_Op_free(op, e)
    call MPI_Comm_create_errhandler(note_error, handler, e)
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, e)
    call MPI_Send(product, 1, MPI_INTEGER, ranks, 0, MPI_COMM_WORLD, e)
    CHECK(e /= MPI_SUCCESS .and. handled == MPI_ERR_RANK)
    state = 8
    call MPI_Grequest_start(query, release, cancel, state, request, e)
    call MPI_Cancel(request, e)
    call MPI_Grequest_complete(request, e)
    call MPI_Wait(request, status, e)
    CHECK(FIELD(status, MPI_TAG) == 9 .and. state == 0)
  end subroutine

#if defined(USE_F08) || defined(USE_MPI)
  subroutine from_modules()
    class(*), allocatable :: anything
    integer :: bytes
    call MPI_Sizeof([1d0, 2d0], bytes, e)
    CHECK(bytes == 8)
#ifdef USE_F08
    allocate(anything, source=MPI_COMM_SELF)
    CHECK(storage_size(anything) == 32)
#endif
  end subroutine
#endif
end module

program main
  use calls
  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  CHECK(MPI_Wtick() > 0 .and. MPI_Wtick() < 1)
  call messages()
  call sentinels()
  call strings()
  call attributes()
  call callbacks()
#if defined(USE_F08) || defined(USE_MPI)
  call from_modules()
#endif
  call MPI_Finalize(e)
end program
