/* Datatypes through the C interface. The layouts themselves are tested in rampion-datatype. */
#include "cases.h"

/* A type that is only sent may name the same memory many times. (ompi#5540) */
CASE(stride_zero_struct, 1, 2) {
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    EACH(stride, 0, 1) EACH(blocks, 1, 2, 3, 1000) EACH(length, 1, 2, 5) EACH(count, 1, 2, 60) {
        DURING("%d of a struct round vector(%d, %d, %d)", count, blocks, length, stride);
        int span = (blocks - 1) * stride + length + 2, per_item = blocks * length + 2; /* an int, the vector, an int */
        MPI_Datatype vector, type;
        MPI_Type_vector(blocks, length, stride, MPI_INT, &vector);
        MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){0, sizeof(int), (span - 1) * sizeof(int)},
                               (MPI_Datatype[]){MPI_INT, vector, MPI_INT}, &type);
        MPI_Type_commit(&type);
        int *out = values(rank, count * span), *in = blank(count * per_item + 1, sizeof *in), *got = in;
        MPI_Status status;
        MPI_Sendrecv(out, count, type, next, 0, in, count * per_item + 1, MPI_INT, previous, 0, WORLD, &status);
        EXPECT(count_of(&status, MPI_INT), count * per_item);
        for (int first = 0; first < count * span; first += span) {
            EXPECT(*got++, value(previous, first));
            for (int i = 0; i < blocks * length; i++) EXPECT(*got++, value(previous, first + 1 + i / length * stride + i % length));
            EXPECT(*got++, value(previous, first + span - 1));
        }
        EXPECT(*got, UNTOUCHED);
        MPI_Type_free(&vector), MPI_Type_free(&type);
        free(out), free(in);
    }
}

/* One element of the type is these indices of an array of ints. Frees the type. */
#define SELECTS(type, combiner, ...) selects(type, combiner, (int[]){__VA_ARGS__}, LENGTH(((int[]){__VA_ARGS__})))
static void selects(MPI_Datatype type, int wanted_combiner, const int *wanted, int count) {
    DURING("combiner %d", wanted_combiner);
    int *data = values(0, 32), packed[32], position = 0, integers, addresses, types, combiner, size;
    MPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner), EXPECT(combiner, wanted_combiner);
    MPI_Type_commit(&type), MPI_Pack_size(1, type, WORLD, &size), EXPECT(size, count * sizeof(int));
    MPI_Pack(data, 1, type, packed, size, &position, WORLD), EXPECT(position, size);
    memset(data, 0, 32 * sizeof *data), position = 0;
    MPI_Unpack(packed, size, &position, data, 1, type, WORLD);
    for (int i = 0; i < count; i++) EXPECT(packed[i], value(0, wanted[i])), EXPECT(data[wanted[i]], packed[i]);
    MPI_Type_free(&type), EXPECT(type == MPI_DATATYPE_NULL, 1);
    free(data);
}

CASE(constructors, 1) {
    MPI_Datatype t;
    MPI_Type_contiguous(2, MPI_INT, &t), SELECTS(t, MPI_COMBINER_CONTIGUOUS, 0, 1);
    MPI_Type_vector(2, 2, 5, MPI_INT, &t), SELECTS(t, MPI_COMBINER_VECTOR, 0, 1, 5, 6);
    MPI_Type_create_hvector(3, 1, 8, MPI_INT, &t), SELECTS(t, MPI_COMBINER_HVECTOR, 0, 2, 4);
    MPI_Type_indexed(2, (int[]){1, 2}, (int[]){7, 3}, MPI_INT, &t), SELECTS(t, MPI_COMBINER_INDEXED, 7, 3, 4);
    MPI_Type_create_hindexed(2, (int[]){1, 2}, (MPI_Aint[]){20, 4}, MPI_INT, &t), SELECTS(t, MPI_COMBINER_HINDEXED, 5, 1, 2);
    MPI_Type_create_indexed_block(2, 1, (int[]){9, 2}, MPI_INT, &t), SELECTS(t, MPI_COMBINER_INDEXED_BLOCK, 9, 2);
    MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){8, 0}, MPI_INT, &t), SELECTS(t, MPI_COMBINER_HINDEXED_BLOCK, 2, 0);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){16, 0}, (MPI_Datatype[]){MPI_INT, MPI_2INT}, &t);
    SELECTS(t, MPI_COMBINER_STRUCT, 4, 0, 1);
    MPI_Type_create_subarray(2, (int[]){3, 4}, (int[]){2, 1}, (int[]){1, 2}, MPI_ORDER_C, MPI_INT, &t);
    SELECTS(t, MPI_COMBINER_SUBARRAY, 6, 10);
    MPI_Type_create_darray(4, 1, 2, (int[]){4, 4}, (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC},
                           (int[]){MPI_DISTRIBUTE_DFLT_DARG, 1}, (int[]){2, 2}, MPI_ORDER_FORTRAN, MPI_INT, &t);
    SELECTS(t, MPI_COMBINER_DARRAY, 4, 5, 12, 13);
    MPI_Type_dup(MPI_INT, &t), SELECTS(t, MPI_COMBINER_DUP, 0);
    MPI_Aint lb, extent;
    MPI_Type_create_resized(MPI_INT, -3, 40, &t);
    MPI_Type_get_extent(t, &lb, &extent), EXPECT(lb, -3), EXPECT(extent, 40);
    MPI_Type_get_true_extent(t, &lb, &extent), EXPECT(lb, 0), EXPECT(extent, 4);
    SELECTS(t, MPI_COMBINER_RESIZED, 0);
}

CASE(contents_outlive_their_handles, 1) {
    MPI_Datatype inner, kind, again, outer, parts[3];
    int integers[4];
    MPI_Aint addresses[3];
    MPI_Type_vector(2, 1, 3, MPI_INT, &inner);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &kind), MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again), EXPECT(kind == again, 1);
    MPI_Type_create_struct(3, (int[]){1, 2, 3}, (MPI_Aint[]){0, 16, 32}, (MPI_Datatype[]){inner, MPI_DOUBLE, kind}, &outer);
    MPI_Type_free(&inner);
    MPI_Type_get_contents(outer, 4, 3, 3, integers, addresses, parts);
    EXPECT(integers[0], 3), EXPECT(integers[3], 3), EXPECT(addresses[2], 32), EXPECT(parts[1] == MPI_DOUBLE && parts[2] == kind, 1);
    SELECTS(parts[0], MPI_COMBINER_VECTOR, 0, 3);
    return_errors();
    REFUSED(MPI_Type_get_contents(outer, 3, 3, 3, integers, addresses, parts), MPI_ERR_ARG);
    REFUSED(MPI_Type_free(parts + 1), MPI_ERR_TYPE);
}

CASE(counts_and_elements, 1) {
    MPI_Datatype triple, huge, nothing;
    MPI_Status status;
    MPI_Count large;
    int out[4] = {0}, in[6], count;
    MPI_Type_contiguous(3, MPI_INT, &triple), MPI_Type_commit(&triple), MPI_Type_contiguous(0, MPI_INT, &nothing);
    MPI_Sendrecv(out, 4, MPI_INT, 0, 0, in, 2, triple, 0, 0, WORLD, &status);
    EXPECT(count_of(&status, triple), MPI_UNDEFINED), MPI_Get_elements(&status, triple, &count), EXPECT(count, 4);
    MPI_Status_set_elements(&status, triple, 0), EXPECT(count_of(&status, nothing), 0);
    MPI_Status_set_elements_x(&status, triple, 3LL << 30), EXPECT(count_of(&status, triple), 1 << 30);
    MPI_Get_elements(&status, triple, &count), EXPECT(count, MPI_UNDEFINED);
    MPI_Get_elements_x(&status, triple, &large), EXPECT(large, 3LL << 30);
    MPI_Type_contiguous(1 << 30, triple, &huge);
    MPI_Type_size(huge, &count), EXPECT(count, MPI_UNDEFINED), MPI_Type_size_x(huge, &large), EXPECT(large, 12LL << 30);
}

CASE(absolute_addresses_and_external32, 1) {
    short word = 0x0102;
    unsigned char packed[4] = {0};
    MPI_Aint address, position = 1, size;
    MPI_Datatype absolute;
    MPI_Get_address(&word, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_SHORT, &absolute), MPI_Type_commit(&absolute);
    MPI_Pack_external_size("external32", 3, MPI_LONG, &size), EXPECT(size, 12);
    MPI_Pack_external("external32", MPI_BOTTOM, 1, absolute, packed, 4, &position);
    EXPECT(position, 3), EXPECT(memcmp(packed, "\0\1\2", 4), 0);
    position = 2, MPI_Unpack_external("external32", packed, 4, &position, MPI_BOTTOM, 1, absolute);
    EXPECT(*(volatile short *)&word, 0x0200);
    return_errors();
    int at = 3;
    REFUSED(MPI_Pack(&word, 1, MPI_SHORT, packed, 4, &at, WORLD), MPI_ERR_TRUNCATE), EXPECT(at, 3);
    REFUSED(MPI_Unpack(packed, 4, &at, &word, 1, MPI_SHORT, WORLD), MPI_ERR_TRUNCATE);
}
