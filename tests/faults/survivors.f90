! The last rank dies, and the others go on without it.
program survivors
    use mpi_f08
    implicit none
    type(MPI_Comm) :: shrunk
    integer :: rank, size, left, flag, code, class
    logical :: revoked

    call MPI_Init()
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, size)
    if (rank == size - 1) stop
    flag = not(2**rank)
    call MPIX_Comm_agree(MPI_COMM_WORLD, flag, code)
    call MPI_Error_class(code, class)
    call MPIX_Comm_revoke(MPI_COMM_WORLD)
    call MPIX_Comm_is_revoked(MPI_COMM_WORLD, revoked)
    call MPIX_Comm_shrink(MPI_COMM_WORLD, shrunk)
    call MPI_Comm_size(shrunk, left)
    if (class == MPIX_ERR_PROC_FAILED .and. flag == -2**left .and. revoked .and. left == size - 1) print '(a)', 'case finished'
    call MPI_Finalize()
end program
