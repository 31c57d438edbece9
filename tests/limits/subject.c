/* The program that tests/scripts/limits runs. */
#include "../mpi/cases.h"
#include <limits.h>
#include <sys/resource.h>

/* For a call that must fail with this class, and with these words in its message. */
#define PAST(call, class, words) refused_saying(call, class, words, __LINE__)

static void refused_saying(int code, int class, const char *words, int line) {
    char message[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, message, &(int){0});
    DURING("%.150s", message);
    expect(error_class(code), class, "the class", line);
    expect(strstr(message, words) != NULL, 1, words, line);
}

static char *text_of(size_t length) {
    char *text = memset(blank(length, 1), 'x', length);
    text[length] = 0;
    return text;
}

static long kibibytes(const char *file, const char *format) {
    char line[256];
    long found = -1;
    FILE *lines = fopen(file, "r");
    while (fgets(line, sizeof line, lines) && sscanf(line, format, &found) != 1) {}
    fclose(lines);
    return found;
}

CASE(arguments_past_their_limits, 1) {
    int word = 5, got = 0, *largest, length;
    return_errors();
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &largest, &(int){0}), EXPECT(*largest, INT_MAX);
    MUST(MPI_Sendrecv(&word, 1, MPI_INT, 0, INT_MAX, &got, 1, MPI_INT, 0, INT_MAX, WORLD, MPI_STATUS_IGNORE));
    EXPECT(got, word);
    PAST(MPI_Send(&word, 1, MPI_INT, 0, INT_MIN, WORLD), MPI_ERR_TAG, "2147483647");
    PAST(MPI_Send(&word, 1, MPI_INT, 1, 0, WORLD), MPI_ERR_RANK, "dest is 1");
    PAST(MPI_Send(&word, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "count is -1");
    PAST(MPI_Send_c(&word, (MPI_Count)1 << 61, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "bytes");

    MPI_Datatype type = MPI_INT, outer;
    PAST(MPI_Type_contiguous_c((MPI_Count)1 << 61, MPI_INT, &outer), MPI_ERR_ARG, "");
    MUST(MPI_Type_contiguous_c(((MPI_Count)1 << 61) - 1, MPI_INT, &outer));
    MPI_Type_size(outer, &length), EXPECT(length, MPI_UNDEFINED);
    for (int depth = 0; depth < 1024; depth++) MUST(MPI_Type_vector(1, 1, 2, type, &type));
    PAST(MPI_Type_vector(1, 1, 2, type, &outer), MPI_ERR_TYPE, "the limit is 1024");

    MPI_Info info;
    MPI_Info_create(&info);
    MUST(MPI_Info_set(info, text_of(MPI_MAX_INFO_KEY - 1), text_of(MPI_MAX_INFO_VAL)));
    PAST(MPI_Info_set(info, text_of(MPI_MAX_INFO_KEY + 1), "value"), MPI_ERR_INFO_KEY, "must have 1 to");
    PAST(MPI_Info_set(info, "key", text_of(MPI_MAX_INFO_VAL + 1)), MPI_ERR_INFO_VALUE, "at most 1024");

    MPI_Group group;
    MPI_Comm comm;
    MPI_Comm_group(WORLD, &group);
    PAST(MPI_Comm_create_from_group(group, text_of(MPI_MAX_STRINGTAG_LEN + 1), info, MPI_ERRORS_RETURN, &comm), MPI_ERR_ARG,
         "MPI_MAX_STRINGTAG_LEN is 1024");
    PAST(MPI_Register_datarep(text_of(128), MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL,
                              (MPI_Datarep_extent_function *)text_of, NULL), MPI_ERR_ARG, "1 to 127");
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Comm_set_name(WORLD, text_of(1000)), MPI_Comm_get_name(WORLD, name, &length);
    EXPECT(length, MPI_MAX_OBJECT_NAME - 1);
}

CASE(too_many_handles, 1) {
    MPI_Info info, last;
    int code, made = 0;
    return_errors();
    while ((code = MPI_Info_create(&info)) == MPI_SUCCESS) last = info, made++;
    PAST(code, MPI_ERR_NO_MEM, "which is the limit");
    EXPECT(made > 4190000 && made <= 1 << 22, 1);
    MPI_Info_free(&last), MUST(MPI_Info_create(&info));
}

/* One rank cannot map 16 MiB more, and so no part of another's heap. */
CASE(little_address_space, 3) {
    if (rank == atoi(getenv("SHORT_RANK"))) {
        rlim_t bytes = (kibibytes("/proc/self/status", "VmSize: %ld") + 12 * 1024) * 1024;
        setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes});
    }
    for (int round = 0, sum; round < 40; round++) {
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        EXPECT(sum, round * ranks);
    }
    MPI_File file;
    MPI_Offset end;
    MUST(MPI_File_open(WORLD, "shared", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    MUST(MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    MPI_Barrier(WORLD);
    MUST(MPI_File_get_position_shared(file, &end)), EXPECT(end, ranks * sizeof(int));
    MUST(MPI_File_close(&file));
}

/* A stencil code: halos go round a ring, and a few short collectives keep the ranks in step. */
CASE(neighbours, 512) {
    enum { HALO = 2048 };
    int *out = values(rank, HALO), *in = blank(HALO, sizeof *in), sum;
    MPI_Comm half;
    EACH(step, 1, ranks - 1) {
        int from = (rank + ranks - step) % ranks;
        MPI_Sendrecv(out, HALO, MPI_INT, (rank + step) % ranks, 0, in, HALO, MPI_INT, from, 0, WORLD, MPI_STATUS_IGNORE);
        expect_values(in, from, HALO);
    }
    MPI_Bcast(out, 1, MPI_INT, ranks - 1, WORLD), EXPECT(out[0], value(ranks - 1, 0));
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, half), EXPECT(sum, ranks / 2);
    long memory = kibibytes("/proc/self/smaps_rollup", "Pss: %ld");
    MPI_Allreduce(MPI_IN_PLACE, &memory, 1, MPI_LONG, MPI_MAX, WORLD);
    if (rank == 0) fprintf(stderr, "%d ranks, of which the largest takes %ld KiB\n", ranks, memory);
    EXPECT(memory > 0 && memory * 1024 < 10000000, 1);
}

/* For jobs that are refused. */
CASE(nothing, 2) {}
