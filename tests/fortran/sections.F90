! Array sections with gaps, in each kind of call that mpi_f08 has.
#define CHECK(claim) if (.not. (claim)) error stop __LINE__
program sections
  use mpi_f08
  implicit none
  integer, asynchronous :: sent(6, 4), got(6, 4)
  integer :: expected(6, 4), ranks, i, round, e
  type(MPI_Request) :: requests(2)
  type(MPI_Datatype) :: pair
  logical :: done

  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  sent = reshape([(i, i=1, 24)], [6, 4])

  call clear()
  call MPI_Sendrecv(sent(2, :), 4, MPI_INTEGER, 0, 0, got(6:1:-1, 3), 4, MPI_INTEGER, 0, 0, &
                    MPI_COMM_SELF, MPI_STATUS_IGNORE)
  expected(6:3:-1, 3) = sent(2, :)
  CHECK(all(got == expected))

  ! The count ends inside a piece, and the rest of the section stays the program's.
  call clear()
  call MPI_Irecv(got(2:4, :), 5_MPI_COUNT_KIND, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(1))
  got(4, 4) = -1
  call MPI_Isend(sent(1:6:2, 1:4:3), 5, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(2))
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  expected(2:4, 1:2) = reshape([1, 3, 5, 19, 21, 0], [3, 2])
  expected(4, 4) = -1
  CHECK(all(got == expected))

  ! Each element of the datatype straddles a gap.
  call clear()
  call MPI_Type_contiguous(2, MPI_INTEGER, pair)
  call MPI_Type_commit(pair)
  call MPI_Irecv(got(1, :), 2, pair, 0, 0, MPI_COMM_SELF, requests(1))
  call MPI_Send(sent, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  expected(1, :) = [1, 2, 3, 4]
  CHECK(all(got == expected))

  call clear()
  call MPI_Iallreduce(sent(1, :), got(2, :), 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
  done = .false.
  do while (.not. done)
    call MPI_Test(requests(1), done, MPI_STATUS_IGNORE)
  end do
  expected(2, :) = ranks * sent(1, :)
  CHECK(all(got == expected))

  call MPI_Allreduce_init(MPI_IN_PLACE, got(2, :), 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, requests(1))
  do round = 1, 2
    got(2, :) = round
    call MPI_Start(requests(1))
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    CHECK(all(got(2, :) == round * ranks))
  end do
  call MPI_Request_free(requests(1))

  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
  call MPI_Buffer_attach(got(1, :), 16, e)
  call MPI_Error_class(e, i)
  CHECK(i == MPI_ERR_BUFFER)
  call MPI_Finalize()

contains

  subroutine clear()
    got = 0
    expected = 0
  end subroutine
end program
