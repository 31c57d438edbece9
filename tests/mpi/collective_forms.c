/* Every collective in every form, and the rules for its arguments. */
#include "cases.h"

#define AWAIT MPI_Wait(&request, MPI_STATUS_IGNORE)
#define START_AND_FREE MPI_Start(&request), AWAIT, MPI_Request_free(&request)
#if MPI_VERSION >= 4
enum { FORMS = 6 };
#define SHORT_FORMS(Name, Iname, ...) \
    (form % 3 == 0   ? MPI_##Name(__VA_ARGS__) \
     : form % 3 == 1 ? (MPI_##Iname(__VA_ARGS__, &request), AWAIT) \
                     : (MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request), START_AND_FREE))
#define LARGE_FORMS(Name, Iname, ...) \
    (form % 3 == 0   ? MPI_##Name##_c(__VA_ARGS__) \
     : form % 3 == 1 ? (MPI_##Iname##_c(__VA_ARGS__, &request), AWAIT) \
                     : (MPI_##Name##_init_c(__VA_ARGS__, MPI_INFO_NULL, &request), START_AND_FREE))
#define RUN(...) (form < 3 ? SHORT_FORMS(__VA_ARGS__) : LARGE_FORMS(__VA_ARGS__))
#else
enum { FORMS = 2 };
#define SHORT_FORMS(Name, Iname, ...) (form ? (MPI_##Iname(__VA_ARGS__, &request), AWAIT) : MPI_##Name(__VA_ARGS__))
#define RUN SHORT_FORMS
#endif

/* An array argument, in the width that the form takes. Null where it is not significant. */
#define COUNTS(list) (form < 3 ? (void *)(list).counts : (void *)(list).large_counts)
#define STARTS(list) (form < 3 ? (void *)(list).starts : (void *)(list).large_starts)
#define OFFSETS(list) (form < 3 ? (void *)(list).offsets : (void *)(list).large_offsets)
#define ONLY_IF(significant, pointer) ((significant) ? (void *)(pointer) : NULL)
#define TYPE_IF(significant) ((significant) ? MPI_INT : MPI_DATATYPE_NULL)

enum { MOST = 8 };
struct list {
    int counts[MOST], starts[MOST], offsets[MOST], end;
    MPI_Count large_counts[MOST];
    MPI_Aint large_starts[MOST], large_offsets[MOST];
    MPI_Datatype types[MOST];
};

/* The variant in hand. `others` ranks are addressed, and the first of them has the world rank `first`. */
static MPI_Comm comm;
static MPI_Request request;
static int form, count, in_place, uneven, inter, me, size, others, first, *out, *in;

/* The ints that pass between two world ranks. */
static int between(int a, int b) { return uneven ? count * ((a + b) % 3) / 2 : count; }

/* A block for each addressed rank. Uneven ones lie in reverse order, with gaps. */
static struct list blocks_with(int world_rank) {
    struct list list = {0};
    for (int at = 0; at < others; at++) {
        int i = uneven ? others - 1 - at : at;
        list.large_counts[i] = list.counts[i] = between(first + i, world_rank);
        list.large_starts[i] = list.starts[i] = list.end;
        list.large_offsets[i] = list.offsets[i] = list.end * sizeof(int);
        list.types[i] = TYPE_IF(list.counts[i]);
        list.end += list.counts[i] + uneven;
    }
    return list;
}

static void fill(int *block, int ints, int from, int to) {
    for (int i = 0; i < ints; i++) block[i] = value(from * MOST + to, i);
}

static void check(const int *block, int ints, int from, int to) {
    for (int i = 0; i < ints; i++) EXPECT(block[i], value(from * MOST + to, i));
}

static void check_blocks(const struct list *list, int to) {
    for (int i = 0; i < others; i++) check(in + list->starts[i], list->counts[i], first + i, to);
    for (int i = 0; i < others && uneven; i++) EXPECT(in[list->starts[i] + list->counts[i]], UNTOUCHED);
    EXPECT(in[list->end], UNTOUCHED);
}

/* Checks for the sums of the first `members` addressed ranks' ints, from index `start` on. */
static void check_sums(int members, int start, int ints) {
    for (int i = 0; i < ints; i++) {
        int sum = 0;
        for (int from = first; from < first + members; from++) sum += value(from * MOST, start + i);
        EXPECT(in[i], sum);
    }
}

/* The root is the last world rank. */
#define LAST (ranks - 1)
#define IS_ROOT (rank == LAST)
static int root(void) { return first + others == ranks ? others - 1 : IS_ROOT ? MPI_ROOT : MPI_PROC_NULL; }

static void bcast(void) {
    int takes_part = root() != MPI_PROC_NULL;
    if (IS_ROOT) fill(in, count, LAST, 0);
    SHORT_FORMS(Barrier, Ibarrier, comm);
    RUN(Bcast, Ibcast, ONLY_IF(takes_part, in), count, MPI_INT, root(), comm);
    if (takes_part) check(in, count, LAST, 0);
}

static void gather(void) {
    struct list all = blocks_with(LAST);
    int own = between(rank, LAST), here = in_place && IS_ROOT, sends = root() >= 0 && !here;
    void *send = here ? MPI_IN_PLACE : ONLY_IF(sends, out), *receive = ONLY_IF(IS_ROOT, in);
    fill(here ? in + all.starts[me] : out, own, rank, LAST);
    if (uneven)
        RUN(Gatherv, Igatherv, send, own, TYPE_IF(sends), receive, ONLY_IF(IS_ROOT, COUNTS(all)),
            ONLY_IF(IS_ROOT, STARTS(all)), TYPE_IF(IS_ROOT), root(), comm);
    else RUN(Gather, Igather, send, own, TYPE_IF(sends), receive, IS_ROOT ? count : -1, TYPE_IF(IS_ROOT), root(), comm);
    if (IS_ROOT) check_blocks(&all, LAST);
}

static void scatter(void) {
    struct list all = blocks_with(LAST);
    int own = between(rank, LAST), here = in_place && IS_ROOT, receives = root() >= 0 && !here;
    void *send = ONLY_IF(IS_ROOT, out), *receive = here ? MPI_IN_PLACE : ONLY_IF(receives, in);
    for (int i = 0; i < others; i++) fill(out + all.starts[i], all.counts[i], LAST, first + i);
    if (uneven)
        RUN(Scatterv, Iscatterv, send, ONLY_IF(IS_ROOT, COUNTS(all)), ONLY_IF(IS_ROOT, STARTS(all)), TYPE_IF(IS_ROOT),
            receive, own, TYPE_IF(receives), root(), comm);
    else RUN(Scatter, Iscatter, send, IS_ROOT ? count : -1, TYPE_IF(IS_ROOT), receive, own, TYPE_IF(receives), root(), comm);
    if (receives) check(in, own, LAST, rank);
    EXPECT(in[receives ? own : 0], UNTOUCHED);
}

static void allgather(void) {
    struct list all = blocks_with(0);
    void *send = in_place ? MPI_IN_PLACE : out;
    fill(in_place ? in + all.starts[me] : out, between(rank, 0), rank, 0);
    if (uneven)
        RUN(Allgatherv, Iallgatherv, send, between(rank, 0), TYPE_IF(!in_place), in, COUNTS(all), STARTS(all), MPI_INT, comm);
    else RUN(Allgather, Iallgather, send, count, TYPE_IF(!in_place), in, count, MPI_INT, comm);
    check_blocks(&all, 0);
}

static void alltoall(void) {
    struct list all = blocks_with(rank);
    void *send = in_place ? MPI_IN_PLACE : out, *counts = ONLY_IF(!in_place, COUNTS(all));
    for (int typed = 0; typed <= uneven; typed++) {
        for (int i = 0; i < others; i++) {
            fill(in + all.starts[i], all.counts[i], in_place ? rank : MOST, first + i);
            fill(out + all.starts[i], all.counts[i], rank, first + i);
        }
        if (typed)
            RUN(Alltoallw, Ialltoallw, send, counts, ONLY_IF(!in_place, OFFSETS(all)), ONLY_IF(!in_place, all.types), in,
                COUNTS(all), OFFSETS(all), all.types, comm);
        else if (uneven)
            RUN(Alltoallv, Ialltoallv, send, counts, ONLY_IF(!in_place, STARTS(all)), TYPE_IF(!in_place), in, COUNTS(all),
                STARTS(all), MPI_INT, comm);
        else RUN(Alltoall, Ialltoall, send, count, TYPE_IF(!in_place), in, count, MPI_INT, comm);
        check_blocks(&all, rank);
    }
}

static void *operand(int here, int ints) {
    fill(here ? in : out, ints, rank, 0);
    return here ? MPI_IN_PLACE : out;
}

static void reduce(void) {
    void *send = ONLY_IF(root() >= 0, operand(in_place && IS_ROOT, count));
    RUN(Reduce, Ireduce, send, ONLY_IF(IS_ROOT, in), count, MPI_INT, MPI_SUM, root(), comm);
    if (IS_ROOT) check_sums(others, 0, count);
}

static void allreduce(void) {
    RUN(Allreduce, Iallreduce, operand(in_place, count), in, count, MPI_INT, MPI_SUM, comm);
    check_sums(others, 0, count);
}

static void reduce_scatter(void) {
    /* The two sides of an intercommunicator must have the same total. */
    int each = inter ? count * others : count;
    struct list all = {0};
    for (int i = 0; i < size; i++) {
        all.starts[i] = all.end;
        all.end = uneven ? (i + 1) * (i + 1) * each / size : (i + 1) * each;
        all.large_counts[i] = all.counts[i] = all.end - all.starts[i];
    }
    void *send = operand(in_place, all.end);
    if (uneven) RUN(Reduce_scatter, Ireduce_scatter, send, in, COUNTS(all), MPI_INT, MPI_SUM, comm);
    else RUN(Reduce_scatter_block, Ireduce_scatter_block, send, in, each, MPI_INT, MPI_SUM, comm);
    check_sums(others, all.starts[me], all.counts[me]);
}

static void scans(void) {
    if (inter) return;
    RUN(Exscan, Iexscan, operand(in_place, count), ONLY_IF(me || in_place, in), count, MPI_INT, MPI_SUM, comm);
    if (me) check_sums(me, 0, count);
    RUN(Scan, Iscan, operand(in_place, count), in, count, MPI_INT, MPI_SUM, comm);
    check_sums(me + 1, 0, count);
}

/* On a graph in which every rank is every rank's neighbour. */
static void neighbors(void) {
    struct list all = blocks_with(0), pairs = blocks_with(rank);
    fill(out, count, rank, 0);
    if (uneven)
        RUN(Neighbor_allgatherv, Ineighbor_allgatherv, out, between(rank, 0), MPI_INT, in, COUNTS(all), STARTS(all), MPI_INT, comm);
    else RUN(Neighbor_allgather, Ineighbor_allgather, out, count, MPI_INT, in, count, MPI_INT, comm);
    check_blocks(&all, 0);
    for (int i = 0; i < others; i++) fill(out + pairs.starts[i], pairs.counts[i], rank, i);
    for (int typed = 0; typed <= uneven; typed++) {
        memset(in, UNTOUCHED, (pairs.end + 1) * sizeof *in);
        if (typed)
            RUN(Neighbor_alltoallw, Ineighbor_alltoallw, out, COUNTS(pairs), pairs.large_offsets, pairs.types, in,
                COUNTS(pairs), pairs.large_offsets, pairs.types, comm);
        else if (uneven)
            RUN(Neighbor_alltoallv, Ineighbor_alltoallv, out, COUNTS(pairs), STARTS(pairs), MPI_INT, in, COUNTS(pairs),
                STARTS(pairs), MPI_INT, comm);
        else RUN(Neighbor_alltoall, Ineighbor_alltoall, out, count, MPI_INT, in, count, MPI_INT, comm);
        check_blocks(&pairs, rank);
    }
}

static void each_variant(const char *name, void (*collective)(void), int may_be_in_place) {
    MPI_Comm_test_inter(comm, &inter), MPI_Comm_rank(comm, &me), MPI_Comm_size(comm, &size);
    others = inter ? ranks - size : size;
    for (form = 0; form < FORMS; form++) EACH(ints, 0, 3, form == 0 ? 20000 : 100)
        for (in_place = 0; in_place <= may_be_in_place; in_place++) for (uneven = 0; uneven < 2; uneven++) {
            DURING("%s of %d ints, form %d, in place %d, uneven %d", name, ints, form, in_place, uneven);
            int room = ((count = ints) + 1) * size * others + 1;
            out = blank(room, sizeof *out), in = blank(room, sizeof *in);
            collective();
            free(out), free(in);
        }
}

static void each_collective(int may_be_in_place) {
#define TRY(collective) each_variant(#collective, collective, may_be_in_place)
    TRY(bcast), TRY(gather), TRY(scatter), TRY(allgather), TRY(alltoall);
    TRY(reduce), TRY(allreduce), TRY(reduce_scatter), TRY(scans);
}

CASE(every_form, 1, 2, 3, 5) {
    comm = WORLD;
    each_collective(1);
}

CASE(every_form_between_groups, 2, 5) {
    int border = ranks / 2, upper = rank >= border;
    MPI_Comm side;
    first = upper ? 0 : border;
    MPI_Comm_split(WORLD, upper, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, first, 0, &comm);
    each_collective(0);
}

CASE(every_form_between_neighbors, 1, 3) {
    int everyone[MOST], *weights = everyone;
    for (int i = 0; i < ranks; i++) everyone[i] = i;
    MPI_Dist_graph_create_adjacent(WORLD, ranks, everyone, weights, ranks, everyone, weights, MPI_INFO_NULL, 0, &comm);
    each_variant("neighbors", neighbors, 0);
}

/* An element is two numbers with a gap between them: some digits, and ten to the power of how many there are. */
static void append_digits(void *left, void *right, int *length, MPI_Datatype *type) {
    int bytes;
    MPI_Type_size(*type, &bytes);
    EXPECT(bytes, 2 * sizeof(int));
    for (int i = 0, *a = left, *b = right; i < *length; i++, a += 3, b += 3) b[0] += a[0] * b[2], b[2] *= a[2];
}

CASE(rank_order_outlives_its_handles, 1, 2, 3, 6) {
    EACH(length, 1, 30000) {
        MPI_Datatype number;
        MPI_Op append;
        MPI_Request requests[3];
        int commutes, *digits = blank(3 * length, sizeof(int)), *results[3], all = 0, prefix = 0;
        MPI_Type_vector(2, 1, 2, MPI_INT, &number), MPI_Type_commit(&number);
        MPI_Op_create(append_digits, 0, &append), MPI_Op_commutative(append, &commutes);
        MPI_Comm_dup(WORLD, &comm);
        EXPECT(commutes, 0);
        for (int i = 0; i < length; i++) digits[3 * i] = rank + 1, digits[3 * i + 2] = 10;
        for (int i = 0; i < 3; i++) results[i] = blank(3 * length, sizeof(int));
        MPI_Iallreduce(digits, results[0], length, number, append, comm, &requests[0]);
        MPI_Ireduce(digits, results[1], length, number, append, ranks / 2, comm, &requests[1]);
        MPI_Iscan(digits, results[2], length, number, append, comm, &requests[2]);
        MPI_Type_free(&number), MPI_Op_free(&append), MPI_Comm_free(&comm);
        for (int i = 0; i < 3; i++) MPI_Wait(&requests[(i + rank) % 3], MPI_STATUS_IGNORE);
        for (int i = 0; i < ranks; i++) all = 10 * all + i + 1, prefix = i == rank ? all : prefix;
        for (int i = 0; i < 3 * length; i += 3) {
            EXPECT(results[0][i], all), EXPECT(results[0][i + 1], UNTOUCHED);
            EXPECT(results[1][i], rank == ranks / 2 ? all : UNTOUCHED);
            EXPECT(results[2][i], prefix);
        }
        free(digits), free(results[0]), free(results[1]), free(results[2]);
    }
}

#if MPI_VERSION >= 4
CASE(persistent_starts_in_any_order, 2, 3) {
    int mine[2], sums[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++) MPI_Allreduce_init(&mine[i], &sums[i], 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[i]);
    for (int round = 1; round < 20; round++) {
        mine[0] = round, mine[1] = -round;
        MPI_Start(&requests[rank % 2]), MPI_Barrier(WORLD), MPI_Start(&requests[1 - rank % 2]);
        for (int i = 0; i < 2; i++) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        EXPECT(sums[0], round * ranks), EXPECT(sums[1], -round * ranks);
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}
#endif

CASE(one_buffer_given_twice_is_in_place, 3) {
    int sum = rank + 1, before = rank + 1, parts[] = {1, 2, 3};
    MPI_Allreduce(&sum, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Exscan(&before, &before, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter_block(parts, parts, 1, MPI_INT, MPI_SUM, WORLD);
    EXPECT(sum, 6), EXPECT(before, rank == 2 ? 3 : 1), EXPECT(parts[0], 3 * (rank + 1));
}

static void refused(int code, int class, const char *words) {
    int got, length;
    char message[MPI_MAX_ERROR_STRING];
    MPI_Error_class(code, &got), MPI_Error_string(code, message, &length);
    DURING("%.150s", message);
    EXPECT(got, class), EXPECT(strstr(message, words) != NULL, 1);
}

CASE(bad_arguments_are_named, 2) {
    int a[4] = {0}, b[4], counts[] = {1, -1}, starts[] = {0, 1};
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    refused(MPI_Bcast(a, 1, MPI_INT, 2, WORLD), MPI_ERR_ROOT, "root is 2");
    refused(MPI_Bcast(a, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT, "root is MPI_ROOT");
    refused(MPI_Bcast(a, -1, MPI_INT, 0, WORLD), MPI_ERR_COUNT, "count is -1");
    refused(MPI_Allreduce(a, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "recvbuf is MPI_IN_PLACE");
    refused(MPI_Reduce(MPI_IN_PLACE, b, 1, MPI_INT, MPI_SUM, 1 - rank, WORLD), MPI_ERR_BUFFER, "sendbuf");
    refused(MPI_Allreduce(a, b, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP, "MPI_BAND");
    refused(MPI_Allreduce(a, b, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP, "MPI_REPLACE");
    refused(MPI_Allgather(a, 1, MPI_INT, NULL, 1, MPI_INT, WORLD), MPI_ERR_BUFFER, "null");
    refused(MPI_Allgatherv(a, 1, MPI_INT, b, counts, starts, MPI_INT, WORLD), MPI_ERR_COUNT, "index 1, recvcounts");
    refused(MPI_Alltoall(a, 1, MPI_INT, a, 1, MPI_INT, WORLD), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    refused(MPI_Neighbor_allgather(a, 1, MPI_INT, b, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY, "no topology");
    int code = MPI_Bcast(a, 3 - rank, MPI_INT, 0, WORLD);
    if (rank == 1) refused(code, MPI_ERR_TRUNCATE, "rank 0 sent 12 bytes where world rank 1 expected 8");
    MPI_Barrier(WORLD);
}
