! One barrier from C, two from `use mpi` and three from mpi_f08. profiler.c must see each once.
program profiled
  use mpi_f08
  implicit none
  interface
    integer function times_seen(language) bind(C)
      integer, value :: language
    end function
    subroutine barrier_in_c() bind(C)
    end subroutine
  end interface
  integer :: i

  call MPI_Init()
  call barrier_in_c()
  call two_barriers()
  do i = 1, 3
    call MPI_Barrier(MPI_COMM_WORLD)
  end do
  call PMPI_Barrier(MPI_COMM_WORLD)
  call MPI_Finalize()
  if (any([(times_seen(i), i=0, 2)] /= [1, 2, 3])) error stop
end program

subroutine two_barriers()
  use mpi
  implicit none
  integer :: e
  call MPI_Barrier(MPI_COMM_WORLD, e)
  call MPI_Barrier(MPI_COMM_WORLD, e)
end subroutine
