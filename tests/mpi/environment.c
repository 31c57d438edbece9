/* Starting and ending MPI, memory, attributes, info objects, names and error handlers. */
#include "cases.h"
#include <fenv.h>

static void expect_members(MPI_Comm comm, int members) {
    int mine, sum;
    MPI_Comm_rank(comm, &mine);
    mine++;
    MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, comm);
    EXPECT(sum, members * (members + 1) / 2);
}

static intptr_t attributes_left;

static int last_words(MPI_Comm comm, int key, void *attribute, void *extra) {
    (void)key, (void)extra;
    int finalized;
    MPI_Finalized(&finalized);
    EXPECT(finalized, 0);
    EXPECT(comm == MPI_COMM_SELF, 1);
    EXPECT((intptr_t)attribute, --attributes_left);
    expect_members(WORLD, ranks);
    return MPI_SUCCESS;
}

/* MPI_Finalize first deletes MPI_COMM_SELF's attributes, newest first, while all of MPI still works. (ompi#5084) */
BARE_CASE(finalized_in_callback, 0, 1, 3) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    int keys[3], finalized;
    for (int i = 0; i < 3; i++) MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, last_words, keys + i, NULL);
    EACH(i, 1, 2, 0) MPI_Comm_set_attr(MPI_COMM_SELF, keys[i], (void *)attributes_left++);
    MPI_Comm_free_keyval(&keys[2]); /* its attribute lives on */
    MPI_Finalize();
    MPI_Finalized(&finalized);
    EXPECT(finalized, 1);
    EXPECT(attributes_left, 0);
}

BARE_CASE(stages, 0, 2) {
    int flag, level;
    MPI_Initialized(&flag), EXPECT(flag, 0);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level), EXPECT(level, MPI_THREAD_FUNNELED);
    MPI_Query_thread(&level), EXPECT(level, MPI_THREAD_FUNNELED);
    MPI_Is_thread_main(&flag), EXPECT(flag, 1);
    double before = MPI_Wtime();
    usleep(1000);
    EXPECT(MPI_Wtime() > before, 1), EXPECT(MPI_Wtick() > 0, 1);
    return_errors();
    REFUSED(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
    MPI_Finalize();
    MPI_Initialized(&flag), EXPECT(flag, 1);
}

CASE(allocated_memory, 1, 2) {
    EACH(count, 0, 1, 1023, 1024, 300000) EACH(alignment, 8, 256, 1 << 20) {
        DURING("%d ints, aligned to %d", count, alignment);
        char text[16];
        int *out, *in, previous = (rank + ranks - 1) % ranks;
        MPI_Info info;
        snprintf(text, sizeof text, "%d", alignment);
        MPI_Info_create(&info), MPI_Info_set(info, "mpi_minimum_memory_alignment", text);
        MPI_Alloc_mem(count * sizeof *out, info, &out), MPI_Alloc_mem(count * sizeof *in, MPI_INFO_NULL, &in);
        EXPECT((uintptr_t)out % alignment, 0);
        for (int i = 0; i < count; i++) out[i] = value(rank, i);
        MPI_Sendrecv(out, count, MPI_INT, (rank + 1) % ranks, 0, in, count, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
        expect_values(in, previous, count);
        MPI_Free_mem(out), MPI_Free_mem(in), MPI_Info_free(&info);
    }
    void *memory;
    return_errors();
    REFUSED(MPI_Alloc_mem((MPI_Aint)1 << 62, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM);
    REFUSED(MPI_Free_mem(&memory), MPI_ERR_BASE);
}

CASE(small_allocations_stay_apart, 1) {
    enum { COUNT = 3000 };
    static unsigned char *all[COUNT];
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < COUNT; i += 1 + round) {
            if (round) MPI_Free_mem(all[i]);
            MPI_Alloc_mem(i * 37 % 4200, MPI_INFO_NULL, all + i), memset(all[i], i % 251, i * 37 % 4200);
        }
        for (int i = 0; i < COUNT; i++)
            for (int at = 0; at < i * 37 % 4200; at++) EXPECT(all[i][at], i % 251);
    }
    for (int i = 0; i < COUNT; i++) MPI_Free_mem(all[i]);
    return_errors();
    REFUSED(MPI_Free_mem(all[1]), MPI_ERR_BASE);
}

static int the_key, failure;
static intptr_t deleted;

static int copy_plus_one(MPI_Comm comm, int key, void *state, void *value, void *copy, int *flag) {
    (void)comm, EXPECT(key, the_key), EXPECT(state == &failure, 1);
    *(intptr_t *)copy = (intptr_t)value + 1, *flag = 1;
    return failure;
}

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    int size;
    (void)state, EXPECT(key, the_key), MUST(MPI_Comm_size(comm, &size));
    deleted = (intptr_t)value;
    return failure;
}

static intptr_t attribute(MPI_Comm comm, int key) {
    intptr_t value;
    int found;
    MUST(MPI_Comm_get_attr(comm, key, &value, &found));
    return found ? value : UNTOUCHED;
}

CASE(attributes, 1) {
    MPI_Comm first, second;
    int key, copied, dropped, for_types, found;
    return_errors();
    MPI_Comm_create_keyval(copy_plus_one, note_deletion, &the_key, &failure), key = the_key;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &copied, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &dropped, NULL);
    MPI_Comm_dup(WORLD, &first), EXPECT(attribute(first, key), UNTOUCHED);
    MPI_Comm_set_attr(first, key, (void *)1), MPI_Comm_set_attr(first, key, (void *)2), EXPECT(deleted, 1);
    MPI_Comm_set_attr(first, copied, (void *)7), MPI_Comm_set_attr(first, dropped, (void *)8);

    failure = MPI_ERR_IO;
    REFUSED(MPI_Comm_dup(first, &second), MPI_ERR_IO), EXPECT(second == MPI_COMM_NULL, 1);
    REFUSED(MPI_Comm_free(&first), MPI_ERR_IO), EXPECT(attribute(first, key), 2);
    MPI_Add_error_class(&failure), EXPECT(MPI_Comm_dup(first, &second), failure);
    failure = MPI_SUCCESS;

    MPI_Comm_set_attr(first, copied, (void *)7), MPI_Comm_set_attr(first, dropped, (void *)8);
    MUST(MPI_Comm_dup(first, &second));
    EXPECT(attribute(second, key), 3), EXPECT(attribute(second, copied), 7), EXPECT(attribute(second, dropped), UNTOUCHED);
    MPI_Comm_delete_attr(first, key), EXPECT(deleted, 2), EXPECT(attribute(first, key), UNTOUCHED);
    MPI_Comm_free_keyval(&key), EXPECT(key, MPI_KEYVAL_INVALID);
    MPI_Comm_free(&second), EXPECT(deleted, 3);

    MPI_Datatype type;
    void *value;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &for_types, NULL);
    MPI_Type_set_attr(MPI_INT, for_types, &type), MPI_Type_dup(MPI_INT, &type);
    MPI_Type_get_attr(type, for_types, &value, &found), EXPECT(found && value == &type, 1);
    REFUSED(MPI_Comm_set_attr(first, for_types, NULL), MPI_ERR_KEYVAL);
    REFUSED(MPI_Comm_set_attr(first, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL);
    REFUSED(MPI_Comm_get_attr(first, MPI_KEYVAL_INVALID, &value, &found), MPI_ERR_KEYVAL);
}

CASE(predefined_attributes, 2) {
    int largest = *(int *)attribute(WORLD, MPI_TAG_UB), class;
    MPI_Status status;
    MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, largest, NULL, 0, MPI_INT, 1 - rank, MPI_ANY_TAG, WORLD, &status);
    EXPECT(status.MPI_TAG, largest), EXPECT(largest >= 32767, 1);
    EXPECT(*(int *)attribute(WORLD, MPI_IO), MPI_ANY_SOURCE), EXPECT(*(int *)attribute(WORLD, MPI_APPNUM), 0);
    EXPECT(*(int *)attribute(WORLD, MPI_UNIVERSE_SIZE) >= ranks, 1);
    MPI_Add_error_class(&class), EXPECT(*(int *)attribute(WORLD, MPI_LASTUSEDCODE), class);
}

static const char *hint(MPI_Info info, const char *key) {
    static char value[64];
    int found;
    MUST(MPI_Info_get(info, key, sizeof value - 1, value, &found));
    return found ? value : "none";
}

CASE(info_and_names, 2) {
    MPI_Info info, copy;
    MPI_Comm comm;
    char text[MPI_MAX_INFO_KEY + MPI_MAX_OBJECT_NAME] = "";
    int count, found;
    return_errors();
    MPI_Info_create(&info), MPI_Info_set(info, "b", "1"), MPI_Info_set(info, "a", ""), MPI_Info_set(info, "b", "three");
    MPI_Info_dup(info, &copy), MPI_Info_delete(info, "b");
    MPI_Info_get_nkeys(info, &count), EXPECT(count, 1), EXPECT(strcmp(hint(info, "b"), "none"), 0);
    MPI_Info_get_nthkey(copy, 1, text), EXPECT(strcmp(text, "a"), 0);
    MPI_Info_get(copy, "b", 2, text, &found), EXPECT(strcmp(text, "th"), 0);
    MPI_Info_get_valuelen(copy, "b", &count, &found), EXPECT(count, 5);
#if MPI_VERSION >= 4
    count = 0, MPI_Info_get_string(copy, "b", &count, NULL, &found), EXPECT(count, 6);
    count = 4, MPI_Info_get_string(copy, "b", &count, text, &found), EXPECT(count, 6), EXPECT(strcmp(text, "thr"), 0);
#endif
    REFUSED(MPI_Info_delete(info, "b"), MPI_ERR_INFO_NOKEY), REFUSED(MPI_Info_get_nthkey(info, 1, text), MPI_ERR_ARG);
    memset(text, 'x', sizeof text - 1), REFUSED(MPI_Info_set(info, text, ""), MPI_ERR_INFO_KEY);
    EXPECT(strcmp(hint(MPI_INFO_ENV, "maxprocs"), "2"), 0);

    MPI_Info_set(info, "mpi_assert_no_any_tag", "true"), MPI_Comm_dup_with_info(WORLD, info, &comm);
    MPI_Comm_get_info(comm, &copy);
    EXPECT(strcmp(hint(copy, "mpi_assert_no_any_tag"), "true"), 0), EXPECT(strcmp(hint(copy, "a"), "none"), 0);
    MPI_Comm_get_name(WORLD, text, &count), EXPECT(strcmp(text, "MPI_COMM_WORLD"), 0);
    MPI_Comm_get_name(comm, text, &count), EXPECT(count, 0);
    MPI_Comm_set_name(comm, " halo  "), MPI_Comm_get_name(comm, text, &count), EXPECT(strcmp(text, " halo"), 0);
    MPI_Type_get_name(MPI_C_FLOAT_COMPLEX, text, &count), EXPECT(strcmp(text, "MPI_C_COMPLEX"), 0);
}

static MPI_Comm blamed;
static int blamed_for;
static void handler(MPI_Comm *comm, int *code, ...) { blamed = *comm, blamed_for = error_class(*code); }

CASE(error_handlers_are_inherited, 1) {
    MPI_Errhandler own, got;
    MPI_Comm parent, child;
    MPI_Comm_get_errhandler(WORLD, &got), EXPECT(got == MPI_ERRORS_ARE_FATAL, 1), MPI_Errhandler_free(&got);
    MPI_Comm_create_errhandler(handler, &own);
    MPI_Comm_dup(WORLD, &parent), MPI_Comm_set_errhandler(parent, own), MPI_Comm_split(parent, 0, 0, &child);
    MPI_Comm_get_errhandler(child, &got), EXPECT(got == own, 1);
    MPI_Errhandler_free(&got), MPI_Errhandler_free(&own), MPI_Comm_free(&parent);
    REFUSED(MPI_Send(NULL, 0, MPI_INT, 1, 0, child), MPI_ERR_RANK), EXPECT(blamed == child, 1), EXPECT(blamed_for, MPI_ERR_RANK);
    MUST(MPI_Comm_call_errhandler(child, MPI_ERR_IO)), EXPECT(blamed_for, MPI_ERR_IO);
}

/* Fortran programs print these flags when they stop, and some trap on them. */
CASE(waiting_raises_no_floating_point_flag, 2, 5) {
    feclearexcept(FE_ALL_EXCEPT);
    for (int turn = 0; turn < 20; turn++) {
        if (rank == turn % ranks) usleep(3000);
        MPI_Barrier(WORLD);
    }
    /* UCX rounds as it ranks its transports. That flag is neither printed nor trapped. */
    EXPECT(fetestexcept(FE_ALL_EXCEPT & ~(getenv("UCX_TLS") ? FE_INEXACT : 0)), 0);
}
