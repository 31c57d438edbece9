/* Collectives in the cases where MPI libraries have given wrong answers. */
#include "cases.h"

struct integer { MPI_Datatype type; const char *name; int bytes; };
#define INTEGER(type, c_type) {type, #type, sizeof(c_type)}

static uint64_t cut(uint64_t x, int bytes) { return x & UINT64_MAX >> (64 - 8 * bytes); }

static uint64_t load(const void *array, int bytes, int i) {
    return bytes == 1 ? ((const uint8_t *)array)[i] : bytes == 2 ? ((const uint16_t *)array)[i]
         : bytes == 4 ? ((const uint32_t *)array)[i] : ((const uint64_t *)array)[i];
}

static void *operands(int from, int bytes, int count) {
    void *array = blank(count, bytes);
    for (int i = 0; i < count; i++) {
        if (bytes == 1) ((uint8_t *)array)[i] = bits(from, i);
        if (bytes == 2) ((uint16_t *)array)[i] = bits(from, i);
        if (bytes == 4) ((uint32_t *)array)[i] = bits(from, i);
        if (bytes == 8) ((uint64_t *)array)[i] = bits(from, i);
    }
    return array;
}

/* The reduction over ranks 0 to members - 1 at index i, in unsigned arithmetic. */
static uint64_t reduced(MPI_Op op, int members, int bytes, int i) {
    uint64_t a = cut(bits(0, i), bytes);
    for (int from = 1; from < members; from++) {
        uint64_t b = cut(bits(from, i), bytes);
        a = op == MPI_SUM ? a + b : op == MPI_PROD ? a * b : (op == MPI_MIN) == (a < b) ? a : b;
    }
    return cut(a, bytes);
}

/* The counts lie on both sides of every vector width. */
static void check_reductions(struct integer integer, MPI_Op op, const char *op_name) {
    EACH(count, 1, 7, 16, 33, 64, 257, 20011) {
        DURING("%s of %d %s", op_name, count, integer.name);
        int bytes = integer.bytes;
        void *mine = operands(rank, bytes, count), *all = blank(count, bytes), *prefix = blank(count, bytes);
        void *first = operands(0, bytes, count), *local = operands(1, bytes, count);
        MPI_Allreduce(mine, all, count, integer.type, op, WORLD);
        MPI_Scan(mine, prefix, count, integer.type, op, WORLD);
        MPI_Reduce_local(first, local, count, integer.type, op);
        for (int i = 0; i < count; i++) {
            EXPECT(load(all, bytes, i), reduced(op, ranks, bytes, i));
            EXPECT(load(prefix, bytes, i), reduced(op, rank + 1, bytes, i));
            EXPECT(load(local, bytes, i), reduced(op, 2, bytes, i));
        }
        free(mine), free(all), free(prefix), free(first), free(local);
    }
}

#define UNSIGNED_INTEGERS \
    INTEGER(MPI_UNSIGNED_CHAR, char), INTEGER(MPI_UNSIGNED_SHORT, short), INTEGER(MPI_UNSIGNED, int), \
    INTEGER(MPI_UNSIGNED_LONG, long), INTEGER(MPI_UNSIGNED_LONG_LONG, long long), INTEGER(MPI_UINT8_T, uint8_t), \
    INTEGER(MPI_UINT16_T, uint16_t), INTEGER(MPI_UINT32_T, uint32_t), INTEGER(MPI_UINT64_T, uint64_t)

/* An unsigned value with its top bit set is large, not negative. */
CASE(unsigned_min_max, 1, 2, 3) {
    struct integer integers[] = {UNSIGNED_INTEGERS};
    for (int i = 0; i < LENGTH(integers); i++)
        check_reductions(integers[i], MPI_MIN, "MIN"), check_reductions(integers[i], MPI_MAX, "MAX");
}

/* Sums and products wrap, whatever the count. C requires it of unsigned types. Signed overflow is left
 * open by C and by MPI; this project wants two's complement, so that the count never changes an answer. */
CASE(sums_wrap, 1, 2, 3) {
    struct integer integers[] = {
        UNSIGNED_INTEGERS, INTEGER(MPI_SIGNED_CHAR, char), INTEGER(MPI_SHORT, short), INTEGER(MPI_INT, int),
        INTEGER(MPI_LONG, long), INTEGER(MPI_LONG_LONG, long long), INTEGER(MPI_INT8_T, int8_t),
        INTEGER(MPI_INT16_T, int16_t), INTEGER(MPI_INT32_T, int32_t), INTEGER(MPI_INT64_T, int64_t),
    };
    for (int i = 0; i < LENGTH(integers); i++)
        check_reductions(integers[i], MPI_SUM, "SUM"), check_reductions(integers[i], MPI_PROD, "PROD");
}

/* Ranks must agree on the sequence of ints, not on the count and type that describe it. */
CASE(bcast_mixed_types, 2, 3, 8) {
    EACH(ints, 12, 12 * 1001, 12 * 100003) for (int turn = 0; turn < 4; turn++) EACH(nonblocking, 0, 1) {
        int root = turn * 3 % ranks, shape = (rank + turn) % 4, stride = shape == 3 ? 2 : 1;
        int per_item = (int[]){1, 3, ints, ints}[shape];
        DURING("%d ints from root %d, shape %d, nonblocking %d", ints, root, shape, nonblocking);
        MPI_Datatype type = MPI_INT;
        if (shape) MPI_Type_vector(per_item, 1, stride, MPI_INT, &type), MPI_Type_commit(&type);
        int *data = blank(ints * stride, sizeof *data);
        for (int i = 0; i < ints && rank == root; i++) data[i * stride] = value(turn, i);
        MPI_Request request = MPI_REQUEST_NULL;
        if (nonblocking) MPI_Ibcast(data, ints / per_item, type, root, WORLD, &request);
        else MPI_Bcast(data, ints / per_item, type, root, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < ints * stride; i++) EXPECT(data[i], i % stride ? UNTOUCHED : value(turn, i / stride));
        if (shape) MPI_Type_free(&type);
        free(data);
    }
}

static void check_neighbors(MPI_Comm grid, const int *sizes) {
    enum { SIDES = 6 };
    EACH(count, 1, 5000) EACH(call, 0, 1, 2, 3) {
        DURING("grid %dx%dx%d, %d ints, call %d", sizes[0], sizes[1], sizes[2], count, call);
        int *out = values(rank, SIDES * count), *in = blank(SIDES * count, sizeof *in), counts[SIDES], starts[SIDES];
        MPI_Aint offsets[SIDES];
        MPI_Datatype types[SIDES];
        for (int side = 0; side < SIDES; side++)
            counts[side] = count, starts[side] = side * count, offsets[side] = starts[side] * sizeof(int), types[side] = MPI_INT;
        MPI_Request request = MPI_REQUEST_NULL;
        if (call == 0) MPI_Neighbor_alltoall(out, count, MPI_INT, in, count, MPI_INT, grid);
        if (call == 1) MPI_Neighbor_alltoallv(out, counts, starts, MPI_INT, in, counts, starts, MPI_INT, grid);
        if (call == 2) MPI_Neighbor_alltoallw(out, counts, offsets, types, in, counts, offsets, types, grid);
        if (call == 3) MPI_Ineighbor_alltoall(out, count, MPI_INT, in, count, MPI_INT, grid, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int side = 0; side < SIDES; side++) {
            int neighbors[2];
            MPI_Cart_shift(grid, side / 2, 1, &neighbors[0], &neighbors[1]);
            for (int i = 0; i < count; i++) EXPECT(in[side * count + i], value(neighbors[side % 2], (side ^ 1) * count + i));
        }
        free(out), free(in);
    }
}

/* What is sent leftwards arrives from the right, even when both neighbours are one process. */
CASE(neighbor_periodic, 1, 2, 3, 4) {
    for (int x = 1; x <= ranks; x++) for (int y = 1; y <= ranks; y++) {
        if (ranks % (x * y)) continue;
        int sizes[] = {x, y, ranks / (x * y)};
        MPI_Comm grid;
        MPI_Cart_create(WORLD, 3, sizes, (int[]){1, 1, 1}, 0, &grid);
        check_neighbors(grid, sizes);
        MPI_Comm_free(&grid);
    }
}

#if MPI_VERSION >= 4
/* A persistent collective reads its buffer at each MPI_Start, not when it is made. */
CASE(persistent_gather, 1, 2, 4, 5) {
    EACH(count, 1, 300, 30000) EACH(root, 0, ranks - 1) EACH(to_all, 0, 1) {
        int *out = blank(count, sizeof *out), *in = blank(ranks * count, sizeof *in);
        MPI_Request request;
        if (to_all) MPI_Allgather_init(out, count, MPI_INT, in, count, MPI_INT, WORLD, MPI_INFO_NULL, &request);
        else MPI_Gather_init(out, count, MPI_INT, in, count, MPI_INT, root, WORLD, MPI_INFO_NULL, &request);
        for (int round = 0; round < 3; round++) {
            DURING("%d ints, root %d, to all %d, round %d", count, root, to_all, round);
            for (int i = 0; i < count; i++) out[i] = value(round, rank * count + i);
            MPI_Start(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            for (int i = 0; i < ranks * count && (to_all || rank == root); i++) EXPECT(in[i], value(round, i));
        }
        MPI_Request_free(&request);
        free(out), free(in);
    }
}
#endif

/* A busy communicator moves these to shared memory, where the root or the others may run far ahead. */
CASE(busy_gathers_and_scatters, 2, 5) {
    enum { MOST = 9000 };
    int *own = blank(MOST, sizeof *own), *all = blank((size_t)MOST * ranks, sizeof *all), counts[5], places[5];
    EACH(count, 1, 13, 2000, MOST) for (int turn = 0; turn < (count < 100 ? 100 : 4); turn++) {
        DURING("%d ints, turn %d", count, turn);
        int root = turn / 3 % ranks;
        for (int i = 0; i < count; i++) own[i] = value(rank, i + turn);
        MPI_Gather(own, count, MPI_INT, all, count, MPI_INT, root, WORLD);
        for (int i = 0; rank == root && i < count * ranks; i++) EXPECT(all[i]++, value(i / count, i % count + turn));
        MPI_Scatter(all, count, MPI_INT, own, count, MPI_INT, root, WORLD);
        for (int i = 0; i < count; i++) EXPECT(own[i], value(rank, i + turn) + 1);
        for (int r = 0; r < ranks; r++) counts[r] = count * ((r + turn) % 3) / 2, places[r] = (ranks - 1 - r) * count;
        memset(all, UNTOUCHED, sizeof *all * count * ranks);
        MPI_Allgatherv(own, counts[rank], MPI_INT, all, counts, places, MPI_INT, WORLD);
        for (int r = 0; r < ranks; r++)
            for (int i = 0; i < count; i++) EXPECT(all[places[r] + i], i < counts[r] ? value(r, i + turn) + 1 : UNTOUCHED);
    }
    free(own), free(all);
}

/* A board takes the memory of an earlier one, or of the program's, with whatever that left there. */
CASE(boards_in_used_memory, 2, 3, 10) {
    for (int life = 0; life < 6; life++) {
        long *junk, sum;
        size_t bytes = (size_t)ranks * 1300 << 10;
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &junk);
        for (size_t i = 0; i < bytes / sizeof *junk && life % 2 && rank == 0; i++) junk[i] = 1 + life / 2;
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        if (life % 2) MPI_Free_mem(junk);
        for (long call = 0; call < 100; call++) {
            MPI_Allreduce(&(long){life + call}, &sum, 1, MPI_LONG, MPI_SUM, comm);
            EXPECT(sum, ranks * (life + call));
        }
        if (life % 2 == 0) MPI_Free_mem(junk);
        MPI_Comm_free(&comm), MPI_Barrier(WORLD);
    }
}
