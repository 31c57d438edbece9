! Times a few operations through mpif.h, the one Fortran interface that does not tie a library to its compiler.
!
!     mpiexec -n 2 from_fortran BATCH_SECONDS latency:8 exchange:1024 allreduce:8 barrier:0
!
! Rank 0 prints "CASE:BYTES nanoseconds", as scorecard.c does.
program from_fortran
    implicit none
    include 'mpif.h'
    integer, parameter :: batches = 7
    integer :: rank, ranks, peer, count, error, argument, colon, bytes, steps, batch, kind
    double precision, allocatable :: sent(:), received(:)
    double precision :: batch_seconds, samples(batches), wanted
    character(len=64) :: word
    character(len=9), parameter :: kinds(4) = ['latency  ', 'exchange ', 'allreduce', 'barrier  ']

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
    peer = ieor(rank, 1)
    call get_command_argument(1, word)
    read (word, *) batch_seconds
    do argument = 2, command_argument_count()
        call get_command_argument(argument, word)
        colon = index(word, ':')
        read (word(colon + 1:), *) bytes
        kind = findloc(kinds == word(:colon - 1), .true., 1)
        if (kind == 0) error stop 'unknown case'
        count = bytes / 8
        allocate (sent(count + 1), received(count + 1))
        sent = rank + 1
        received = 0
        steps = 1
        samples(1) = run(steps)
        do while (run(steps) < batch_seconds)
            steps = 2 * steps
        end do
        do batch = 1, batches
            samples(batch) = run(steps) / steps / merge(2, 1, kind == 1)
        end do
        wanted = merge(ranks * (ranks + 1) / 2, peer + 1, kind == 3)
        if (any(received(:count) /= wanted)) error stop 'wrong data'
        do batch = 1, batches / 2
            samples(minloc(samples, 1)) = huge(wanted)
        end do
        if (rank == 0) print '(a, 1x, f0.1)', trim(word), minval(samples) * 1d9
        flush (6)
        deallocate (sent, received)
    end do
    call MPI_Finalize(error)

contains

    ! The slowest rank's seconds for so many steps.
    double precision function run(repeats)
        integer, intent(in) :: repeats
        integer :: step, requests(2), statuses(MPI_STATUS_SIZE, 2)
        double precision :: elapsed(1), slowest(1)
        call MPI_Barrier(MPI_COMM_WORLD, error)
        elapsed = MPI_Wtime()
        do step = 1, repeats
            select case (kind)
            case (1)
                if (mod(rank, 2) == 0) call MPI_Send(sent, count, MPI_DOUBLE_PRECISION, peer, 0, MPI_COMM_WORLD, error)
                call MPI_Recv(received, count, MPI_DOUBLE_PRECISION, peer, 0, MPI_COMM_WORLD, statuses, error)
                if (mod(rank, 2) == 1) call MPI_Send(sent, count, MPI_DOUBLE_PRECISION, peer, 0, MPI_COMM_WORLD, error)
            case (2)
                call MPI_Irecv(received, count, MPI_DOUBLE_PRECISION, peer, 0, MPI_COMM_WORLD, requests(1), error)
                call MPI_Isend(sent, count, MPI_DOUBLE_PRECISION, peer, 0, MPI_COMM_WORLD, requests(2), error)
                call MPI_Waitall(2, requests, statuses, error)
            case (3)
                call MPI_Allreduce(sent, received, count, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
            case (4)
                call MPI_Barrier(MPI_COMM_WORLD, error)
            end select
        end do
        elapsed = MPI_Wtime() - elapsed
        call MPI_Allreduce(elapsed, slowest, 1, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD, error)
        run = slowest(1)
    end function
end program
