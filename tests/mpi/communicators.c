/* Groups, and making communicators. */
#include "cases.h"

static int size_of(MPI_Comm comm) { int size; return MPI_Comm_size(comm, &size), size; }
static int rank_in(MPI_Comm comm) { int own; return MPI_Comm_rank(comm, &own), own; }
static int compare(MPI_Comm a, MPI_Comm b) { int result; return MPI_Comm_compare(a, b, &result), result; }
static MPI_Group group_of(MPI_Comm comm) { MPI_Group group; return MPI_Comm_group(comm, &group), group; }

/* The group is these ranks of MPI_COMM_WORLD, in this order. Frees it. */
#define MEMBERS(group, ...) members(group, (int[]){__VA_ARGS__}, LENGTH(((int[]){__VA_ARGS__})))
static void members(MPI_Group group, const int *wanted, int count) {
    MPI_Group world = group_of(WORLD);
    int size, own, place = MPI_UNDEFINED;
    MPI_Group_size(group, &size), EXPECT(size, count);
    for (int i = 0, there; i < count; i++) {
        MPI_Group_translate_ranks(group, 1, &i, world, &there), EXPECT(there, wanted[i]);
        if (there == rank) place = i;
    }
    MPI_Group_rank(group, &own), EXPECT(own, place);
    MPI_Group_free(&group), MPI_Group_free(&world);
}

/* Messages and collectives reach the ranks that the communicator's groups name. Frees it. */
static void use(MPI_Comm *comm) {
    MPI_Group world = group_of(WORLD), group;
    int inter, size, all[8];
    MPI_Comm_test_inter(*comm, &inter);
    (inter ? MPI_Comm_remote_group : MPI_Comm_group)(*comm, &group);
    MPI_Group_size(group, &size);
    MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, *comm);
    for (int i = 0; i < size; i++) MPI_Send(&rank, 1, MPI_INT, i, 0, *comm);
    for (int i = 0, there, got; i < size; i++) {
        MPI_Status status;
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, *comm, &status), EXPECT(got, all[status.MPI_SOURCE]);
        MPI_Group_translate_ranks(group, 1, &i, world, &there), EXPECT(there, all[i]);
    }
    MPI_Group_free(&group), MPI_Group_free(&world), MPI_Comm_free(comm);
    EXPECT(*comm == MPI_COMM_NULL, 1);
}

CASE(groups, 5) {
    MPI_Group world = group_of(WORLD), a, b, made;
    int result, translated[3];
    MPI_Group_incl(world, 3, (int[]){4, 0, 1}, &a), MPI_Group_excl(world, 2, (int[]){3, 0}, &b);
    MPI_Group_union(a, b, &made), MEMBERS(made, 4, 0, 1, 2);
    MPI_Group_intersection(a, b, &made), MEMBERS(made, 4, 1);
    MPI_Group_difference(b, a, &made), MEMBERS(made, 2);
    MPI_Group_difference(a, world, &made), EXPECT(made == MPI_GROUP_EMPTY, 1), MPI_Group_free(&made);
    MPI_Group_union(MPI_GROUP_EMPTY, b, &made), MEMBERS(made, 1, 2, 4);
    MPI_Group_range_incl(world, 2, (int[][3]){{4, 1, -2}, {1, 3, 9}}, &made), MEMBERS(made, 4, 2, 1);
    MPI_Group_range_excl(world, 1, (int[][3]){{0, 4, 2}}, &made), MEMBERS(made, 1, 3);
    MPI_Group_translate_ranks(a, 3, (int[]){0, 1, MPI_PROC_NULL}, b, translated);
    EXPECT(translated[0], 2), EXPECT(translated[1], MPI_UNDEFINED), EXPECT(translated[2], MPI_PROC_NULL);
    MPI_Group_compare(a, a, &result), EXPECT(result, MPI_IDENT);
    MPI_Group_compare(a, b, &result), EXPECT(result, MPI_UNEQUAL);
    MPI_Group_incl(a, 3, (int[]){2, 1, 0}, &made), MPI_Group_compare(a, made, &result), EXPECT(result, MPI_SIMILAR);
    return_errors();
    REFUSED(MPI_Group_incl(world, 2, (int[]){1, 1}, &made), MPI_ERR_RANK);
    REFUSED(MPI_Group_excl(world, 1, (int[]){5}, &made), MPI_ERR_RANK);
    REFUSED(MPI_Group_range_incl(world, 1, (int[][3]){{0, 2, 0}}, &made), MPI_ERR_ARG);
    REFUSED(MPI_Group_range_incl(world, 1, (int[][3]){{0, 2000000000, 1}}, &made), MPI_ERR_RANK);
}

CASE(duplicates_keep_messages_apart, 1, 2, 3) {
    enum { COUNT = 3000 };
    static MPI_Comm comms[COUNT];
    for (int i = 0; i < COUNT; i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Comm parent = i < 10 ? WORLD : comms[i / 10];
        if (i % 2) MPI_Comm_idup(parent, comms + i, &request);
        else MPI_Comm_dup(parent, comms + i);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Send(&i, 1, MPI_INT, (rank + 1) % ranks, 0, comms[i]);
    }
    EXPECT(compare(comms[0], comms[0]), MPI_IDENT), EXPECT(compare(comms[0], WORLD), MPI_CONGRUENT);
    for (int i = COUNT - 1, got; i >= 0; i--) {
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE), EXPECT(got, i);
        MPI_Comm_free(comms + i);
    }
}

CASE(split_and_create, 5) {
    MPI_Comm comm;
    MPI_Group world = group_of(WORLD), group;
    MPI_Comm_split(WORLD, 0, -rank, &comm), EXPECT(compare(comm, WORLD), MPI_SIMILAR), use(&comm);
    MPI_Comm_split(WORLD, rank == 1 ? MPI_UNDEFINED : rank % 2, rank == 0, &comm);
    if (rank % 2 == 0) MEMBERS(group_of(comm), 2, 4, 0), use(&comm);
    if (rank == 3) EXPECT(compare(comm, MPI_COMM_SELF), MPI_CONGRUENT), use(&comm);
    EXPECT(comm == MPI_COMM_NULL, 1);

    MPI_Group_incl(world, 2, rank < 2 ? (int[]){1, 0} : (int[]){4, 2}, &group);
    for (int round = 0; round < 4; round++) {
        if (round == 0) MPI_Comm_create(WORLD, group, &comm);
        else if (rank < 2 || round == 1) MPI_Comm_create_group(WORLD, group, 6, &comm);
        else continue;
        if (rank != 3) EXPECT(rank_in(comm), rank == 0 || rank == 2), use(&comm);
        EXPECT(comm == MPI_COMM_NULL, 1);
    }
    MPI_Comm_create(WORLD, MPI_GROUP_EMPTY, &comm), EXPECT(comm == MPI_COMM_NULL, 1);
    MPI_Comm_dup(WORLD, &comm), use(&comm);
    return_errors();
    REFUSED(MPI_Comm_create(MPI_COMM_SELF, world, &comm), MPI_ERR_GROUP);
    comm = WORLD, REFUSED(MPI_Comm_free(&comm), MPI_ERR_COMM);
}

static void expect_one_host(MPI_Comm comm) {
    char own[MPI_MAX_PROCESSOR_NAME], first[sizeof own];
    int length;
    MPI_Get_processor_name(own, &length), MPI_Get_processor_name(first, &length);
    MPI_Bcast(first, sizeof first, MPI_CHAR, 0, comm), EXPECT(strcmp(own, first), 0);
}

CASE(split_by_hardware, 1, 2, 4) {
    MPI_Comm comm, shared;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared), expect_one_host(shared);
    MPI_Comm_split_type(WORLD, rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, 0, MPI_INFO_NULL, &comm);
    EXPECT(comm == MPI_COMM_NULL, rank == 0);
    if (rank) use(&comm);
#if MPI_VERSION >= 4
    MPI_Info info;
    MPI_Info_create(&info), MPI_Info_set(info, "mpi_hw_resource_type", "mpi_shared_memory");
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &comm), EXPECT(compare(comm, shared), MPI_CONGRUENT);
    MPI_Info_set(info, "mpi_hw_resource_type", "hwloc://Core");
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &comm);
    if (comm != MPI_COMM_NULL) expect_one_host(comm);
    MPI_Info_set(info, "mpi_hw_resource_type", "abacus");
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &comm), EXPECT(comm == MPI_COMM_NULL, 1);
    for (MPI_Comm whole = WORLD; whole != MPI_COMM_NULL; whole = comm) {
        MPI_Comm_split_type(whole, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &comm);
        if (comm != MPI_COMM_NULL) EXPECT(size_of(comm) < size_of(whole), 1);
    }
#endif
    use(&shared);
}

CASE(intercommunicators, 5) {
    MPI_Comm side, inter, made;
    MPI_Group group;
    MPI_Request wildcard;
    int odd = rank % 2, size, done;
    MPI_Comm_split(WORLD, odd, 0, &side);
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &wildcard);
    MPI_Intercomm_create(side, 1, rank_in(side) == 1 ? WORLD : MPI_COMM_NULL, odd ? 2 : 3, 9, &inter);
    MPI_Test(&wildcard, &done, MPI_STATUS_IGNORE), EXPECT(done, 0);
    MPI_Cancel(&wildcard), MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    MPI_Comm_remote_size(inter, &size), EXPECT(size, 2 + odd), EXPECT(size_of(inter), 3 - odd);
    EXPECT(compare(inter, side), MPI_UNEQUAL);

    MPI_Comm_dup(inter, &made), EXPECT(compare(inter, made), MPI_CONGRUENT), use(&made);
    MPI_Intercomm_merge(inter, !odd, &made), MEMBERS(group_of(made), 1, 3, 0, 2, 4), use(&made);
    MPI_Intercomm_merge(inter, odd, &made), MEMBERS(group_of(made), 0, 2, 4, 1, 3), use(&made);
    MPI_Intercomm_merge(inter, 0, &made), EXPECT(size_of(made), 5), use(&made);
    MPI_Comm_split(inter, rank == 2, -rank, &made), EXPECT(made == MPI_COMM_NULL, rank == 2);
    if (rank != 2) MPI_Comm_remote_group(made, &group), odd ? MEMBERS(group, 4, 0) : MEMBERS(group, 3, 1), use(&made);
    MPI_Group_incl(group_of(inter), 1, (int[]){1}, &group);
    MPI_Comm_create(inter, group, &made), EXPECT(made != MPI_COMM_NULL, rank == 2 || rank == 3);
    if (made != MPI_COMM_NULL) use(&made);
    use(&inter);

    MPI_Comm_set_errhandler(side, MPI_ERRORS_RETURN);
    REFUSED(MPI_Comm_remote_size(side, &size), MPI_ERR_COMM);
    EXPECT(MPI_Intercomm_create(side, 0, WORLD, 99, 9, &inter) != MPI_SUCCESS, 1);
}
