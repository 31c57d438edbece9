/* MPI-IO. The C library writes what MPI reads, and reads what MPI wrote. */
#include "cases.h"
#include <pthread.h>
#include <sys/stat.h>

static void make_file(int ints) {
    if (rank == 0) {
        int *data = values(0, ints);
        FILE *file = fopen("data", "wb");
        EXPECT(file && fwrite(data, sizeof *data, ints, file) == (size_t)ints && !fclose(file), 1);
        free(data);
    }
    MPI_Barrier(WORLD);
}

static void expect_file(int ints) {
    MPI_Barrier(WORLD);
    if (rank == 0) {
        int *data = blank(ints + 1, sizeof *data);
        FILE *file = fopen("data", "rb");
        EXPECT(file ? (int)fread(data, sizeof *data, ints + 1, file) : -1, ints);
        for (int i = 0; i < ints; i++) EXPECT(data[i], value(0, i));
        fclose(file), free(data);
    }
}

/* The status counts what was read, which is how a program finds the end of a file.
 * Ranks read blocks that lie apart, or all read the same one. */
CASE(read_past_end, 1, 2, 3) {
    EACH(block, 10, 50000) EACH(ints, 0, block / 2, ranks * block - 3, ranks * block) {
        make_file(ints);
        MPI_File file;
        MUST(MPI_File_open(WORLD, "data", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
        MUST(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
        EACH(apart, 1, 0) EACH(call, 0, 1, 2) {
            DURING("blocks of %d in a file of %d ints, apart %d, call %d", block, ints, apart, call);
            int first = apart * rank * block, *in = blank(block, sizeof *in);
            int there = ints < first ? 0 : ints - first < block ? ints - first : block;
            MPI_Status status;
            MUST(MPI_File_seek(file, first, MPI_SEEK_SET));
            if (call == 0) MUST(MPI_File_read_at(file, first, in, block, MPI_INT, &status));
            if (call == 1) MUST(MPI_File_read_at_all(file, first, in, block, MPI_INT, &status));
            if (call == 2) MUST(MPI_File_read_all(file, in, block, MPI_INT, &status));
            EXPECT(count_of(&status, MPI_INT), there);
            for (int i = 0; i < there; i++) EXPECT(in[i], value(0, first + i));
            free(in);
        }
        MUST(MPI_File_close(&file));
        MPI_Barrier(WORLD);
    }
}

/* One rank owns nothing, so its file type is empty. The others' ints interleave. */
CASE(empty_view, 2, 3, 4) {
    EACH(idle, 0, ranks - 1) EACH(share, 1, 3000) EACH(shape, 0, 1, 2) {
        DURING("rank %d idle, %d ints for each other, shape %d", idle, share, shape);
        int mine = rank == idle ? 0 : share, *places = blank(share, sizeof *places);
        int *out = blank(share, sizeof *out), *in = blank(share, sizeof *in);
        for (int i = 0; i < mine; i++) places[i] = i * (ranks - 1) + rank - (rank > idle), out[i] = value(0, places[i]);
        MPI_Datatype type;
        if (mine || shape == 0) MPI_Type_create_indexed_block(mine, 1, places, MPI_INT, &type);
        else if (shape == 1) MPI_Type_contiguous(0, MPI_INT, &type);
        else MPI_Type_indexed(2, (int[]){0, 0}, (int[]){0, 4}, MPI_INT, &type);
        MPI_Type_commit(&type);
        make_file(0);
        MPI_File file;
        MPI_Status status;
        MUST(MPI_File_open(WORLD, "data", MPI_MODE_RDWR, MPI_INFO_NULL, &file));
        MUST(MPI_File_set_view(file, 0, MPI_INT, type, "native", MPI_INFO_NULL));
        MUST(MPI_File_write_all(file, out, mine, MPI_INT, &status));
        EXPECT(count_of(&status, MPI_INT), mine);
        MUST(MPI_File_read_at_all(file, 0, in, mine, MPI_INT, &status));
        EXPECT(count_of(&status, MPI_INT), mine);
        for (int i = 0; i < share; i++) EXPECT(in[i], out[i]);
        MUST(MPI_File_close(&file));
        expect_file((ranks - 1) * share);
        MPI_Type_free(&type);
        free(places), free(out), free(in);
    }
}

enum { FRESH = MPI_MODE_CREATE | MPI_MODE_RDWR };

static MPI_File open_with(int amode, const char *window, const char *aggregators) {
    MPI_Info info;
    MPI_File file;
    MPI_Info_create(&info);
    if (window) MPI_Info_set(info, "cb_buffer_size", window), MPI_Info_set(info, "cb_nodes", aggregators);
    MUST(MPI_File_open(WORLD, "data", amode, info, &file));
    MPI_Info_free(&info);
    return file;
}

static void set_view(MPI_File file, MPI_Offset disp, MPI_Datatype etype, MPI_Datatype type, const char *datarep) {
    MPI_Type_commit(&type);
    MUST(MPI_File_set_view(file, disp, etype, type, datarep, MPI_INFO_NULL));
    MPI_Type_free(&type);
}

/* Blocks of ints go to ranks at random. Some go to nobody and as many to two ranks, so the sizes add up as if there
 * were no hole. Every form of access must write and read exactly the rank's own. */
CASE(scattered_views, 1, 2, 5) {
    enum { INTS = 12000 };
    int *places = blank(INTS, sizeof(int)), *out = blank(2 * INTS, sizeof(int)), *whole = blank(INTS, sizeof(int));
    EACH(block, 3, 50, 1500) EACH(form, 0, 1, 2, 3) {
        DURING("blocks of %d, form %d", block, form);
        int mine = 0, step = 1 + (form + block) % 2;
        for (int i = 0; i < INTS; i++) {
            int owner = (int)(bits(block, i / block) % ranks), kind = i / block % 7;
            if (kind != 3 && (owner == rank || (kind == 4 && (owner + 1) % ranks == rank)))
                out[step * mine] = value(1, i), places[mine++] = i;
        }
        MPI_Datatype type, spaced;
        MPI_Type_create_indexed_block(mine, 1, places, MPI_INT, &type);
        MPI_Type_create_resized(MPI_INT, 0, step * sizeof(int), &spaced), MPI_Type_commit(&spaced);
        make_file(INTS);
        MPI_File file = open_with(MPI_MODE_RDWR, form == 0 ? NULL : form == 1 ? "1001" : "16384", form == 1 ? "2" : "5");
        set_view(file, 0, MPI_INT, type, "native");
        int *in = blank(2 * INTS, sizeof(int)), half = mine / 2;
        MPI_Status status, statuses[2];
        MPI_Request two[2];
        if (form == 0) {
            MUST(MPI_File_write_all(file, out, mine, spaced, MPI_STATUS_IGNORE));
            MUST(MPI_File_read_at(file, 0, in, mine, spaced, &status));
        } else if (form == 1) {
            MUST(MPI_File_iwrite_all(file, out, half, spaced, &two[0]));
            MUST(MPI_File_iwrite_all(file, out + step * half, mine - half, spaced, &two[1]));
            MPI_Waitall(2, two, statuses);
            EXPECT(count_of(&statuses[1], MPI_INT), mine - half);
            MUST(MPI_File_iread_at_all(file, 0, in, mine, spaced, two)), MPI_Wait(two, &status);
        } else if (form == 2) {
            MUST(MPI_File_write_at_all_begin(file, 0, out, mine, spaced)), MUST(MPI_File_write_at_all_end(file, out, &status));
            MUST(MPI_File_read_all_begin(file, in, mine, spaced)), MUST(MPI_File_read_all_end(file, in, &status));
        } else {
            MUST(MPI_File_iwrite(file, out, mine, spaced, two)), MPI_Wait(two, &status);
            MUST(MPI_File_read_at_all(file, 0, in, mine, spaced, &status));
        }
        EXPECT(count_of(&status, MPI_INT), mine);
        for (int i = 0; i < 2 * INTS; i++) EXPECT(in[i], i % step || i >= step * mine ? UNTOUCHED : out[i]);
        MUST(MPI_File_close(&file));
        FILE *plain = fopen("data", "rb");
        EXPECT(fread(whole, sizeof(int), INTS, plain), INTS), fclose(plain);
        for (int i = 0; i < INTS; i++) EXPECT(whole[i], value(i / block % 7 != 3, i));
        MPI_Barrier(WORLD), MPI_Type_free(&spaced), free(in);
    }
    free(places), free(out), free(whole);
}

/* Interleaved reads stop at the end of the file, and so does a seek. */
CASE(end_within_a_view, 1, 3) {
    EACH(ints, 0, 1, 20000, 20003) {
        DURING("%d ints", ints);
        make_file(ints);
        MPI_File file = open_with(MPI_MODE_RDONLY, NULL, NULL);
        MPI_Datatype type;
        MPI_Type_create_resized(MPI_INT, 0, (ranks + 1) * sizeof(int), &type);
        set_view(file, rank * sizeof(int), MPI_INT, type, "native");
        int there = (ints - rank + ranks) / (ranks + 1);
        EACH(together, 0, 1) {
            int *in = blank(ints + 5, sizeof *in);
            MPI_Status status;
            MUST((together ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, in, ints + 5, MPI_INT, &status));
            EXPECT(count_of(&status, MPI_INT), there);
            for (int i = 0; i < ints + 5; i++) EXPECT(in[i], i < there ? value(0, i * (ranks + 1) + rank) : UNTOUCHED);
            free(in);
        }
        MPI_Offset position, byte;
        MUST(MPI_File_seek(file, 2, MPI_SEEK_END)), MUST(MPI_File_seek(file, -2, MPI_SEEK_CUR));
        MUST(MPI_File_get_position(file, &position)), MUST(MPI_File_get_byte_offset(file, position, &byte));
        EXPECT(position, there), EXPECT(byte, sizeof(int) * (there * (ranks + 1) + rank));
        MUST(MPI_File_close(&file));
    }
}

/* Small windows over 100 GiB would take for ever if the empty ones were visited. */
CASE(sparse_and_far, 3) {
    const MPI_Offset apart = (10LL << 30) + 12;
    MPI_File file = open_with(FRESH | MPI_MODE_DELETE_ON_CLOSE, "64", "2");
    MPI_Datatype type;
    MPI_Type_create_hvector(11, 1, apart, MPI_INT, &type);
    set_view(file, rank * sizeof(int), MPI_INT, type, "native");
    int *out = values(rank, 11), in[11];
    MPI_Offset size;
    MUST(MPI_File_write_at_all(file, 0, out, 11, MPI_INT, MPI_STATUS_IGNORE));
    MUST(MPI_File_read_at_all(file, 0, in, 11, MPI_INT, MPI_STATUS_IGNORE));
    expect_values(in, rank, 11), free(out);
    MUST(MPI_File_get_size(file, &size)), EXPECT(size, 10 * apart + ranks * sizeof(int));
    MUST(MPI_File_close(&file));
    EXPECT(access("data", F_OK), -1);
}

/* A view for reading may overlap itself. */
CASE(overlapping_view, 2) {
    make_file(100);
    MPI_File file = open_with(MPI_MODE_RDONLY, NULL, NULL);
    MPI_Datatype type;
    MPI_Type_vector(20, 3, 2, MPI_INT, &type);
    set_view(file, rank * sizeof(int), MPI_INT, type, "native");
    int in[60];
    MUST(MPI_File_read_all(file, in, 60, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < 60; i++) EXPECT(in[i], value(0, rank + i / 3 * 2 + i % 3));
    MUST(MPI_File_close(&file));
}

CASE(shared_pointer, 1, 4) {
    enum { RECORDS = 50 };
    MPI_File file = open_with(MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL, NULL, NULL);
    int *out = values(0, ranks * ranks), total = ranks * (ranks - 1) / 2, *seen = calloc(ranks, sizeof *seen);
    MUST(MPI_File_write_ordered(file, out + rank * (rank - 1) / 2, rank, MPI_INT, MPI_STATUS_IGNORE));
    MUST(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    REFUSED(MPI_File_write(file, out, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_UNSUPPORTED_OPERATION);
    for (int i = 0; i < RECORDS; i++) MUST(MPI_File_write_shared(file, (int[]){rank, i}, 2, MPI_INT, MPI_STATUS_IGNORE));
    MUST(MPI_File_close(&file));

    file = open_with(MPI_MODE_RDONLY | MPI_MODE_APPEND, NULL, NULL);
    MPI_Offset own, shared;
    MUST(MPI_File_get_position(file, &own)), MUST(MPI_File_get_position_shared(file, &shared));
    EXPECT(own, sizeof(int) * (total + 2 * RECORDS * ranks)), EXPECT(shared, own);
    MUST(MPI_File_seek_shared(file, -own, MPI_SEEK_CUR));
    int *in = blank(ranks, sizeof *in), record[2];
    MUST(MPI_File_read_ordered_begin(file, in, rank, MPI_INT)), MUST(MPI_File_read_ordered_end(file, in, MPI_STATUS_IGNORE));
    for (int i = 0; i < rank; i++) EXPECT(in[i], value(0, rank * (rank - 1) / 2 + i));
    for (int i = 0; rank == ranks - 1 && i < RECORDS * ranks; i++) {
        MUST(MPI_File_read_shared(file, record, 2, MPI_INT, MPI_STATUS_IGNORE));
        EXPECT(record[1], seen[record[0]]++);
    }
    MUST(MPI_File_close(&file));
    free(out), free(seen), free(in);
}

/* The others use the pointer and the lock while rank 0, which keeps them, makes no MPI call. */
CASE(keeper_computes, 3) {
    MPI_File file = open_with(FRESH, NULL, NULL);
    MUST(MPI_File_set_atomicity(file, 1));
    if (rank > 0) MUST(MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    for (struct stat found = {0}; rank == 0 && found.st_size < 8; usleep(1000)) EXPECT(stat("data", &found), 0);
    MUST(MPI_File_close(&file));
}

/* A read sees all of one write, though that takes many system calls. */
CASE(atomic_mode, 3) {
    MPI_File file = open_with(FRESH, NULL, NULL);
    MPI_Datatype type;
    MPI_Type_vector(40, 1, 5000, MPI_INT, &type);
    set_view(file, 0, MPI_INT, type, "native");
    MUST(MPI_File_set_atomicity(file, 1));
    for (int round = 0, data[40]; round < 30; round++) {
        for (int i = 0; i < 40; i++) data[i] = value(rank, round);
        MUST((round % 2 ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, data, 40, MPI_INT, MPI_STATUS_IGNORE));
        MUST(MPI_File_read_at(file, 0, data, 40, MPI_INT, MPI_STATUS_IGNORE));
        for (int i = 0; i < 40; i++) EXPECT(data[i], data[0]);
    }
    MUST(MPI_File_close(&file));
}

/* A long has four bytes in external32, and a portable file type shrinks with it. */
CASE(external32, 1, 2) {
    MPI_File file = open_with(FRESH, NULL, NULL);
    MPI_Datatype type, four;
    MPI_Type_create_subarray(2, (int[]){3, ranks}, (int[]){3, 1}, (int[]){0, rank}, MPI_ORDER_C, MPI_LONG, &type);
    set_view(file, 0, MPI_LONG, type, "external32");
    MPI_Aint extent;
    MUST(MPI_File_get_type_extent(file, MPI_LONG, &extent)), EXPECT(extent, 4);
    long out[] = {rank, ranks + rank, 2 * ranks + rank}, in[4] = {0, 0, 0, UNTOUCHED};
    MPI_Status status;
    MUST(MPI_File_write_all(file, out, 3, MPI_LONG, &status)), EXPECT(count_of(&status, MPI_LONG), 3);
    MPI_Type_contiguous(4, MPI_LONG, &four), MPI_Type_commit(&four);
    MUST(MPI_File_read_at_all(file, 0, in, 1, four, &status)), EXPECT(count_of(&status, MPI_LONG), 3);
    EXPECT(memcmp(in, out, sizeof out), 0), EXPECT(in[3], UNTOUCHED);
    MUST(MPI_File_close(&file)), MPI_Type_free(&four);
    FILE *plain = fopen("data", "rb");
    for (int i = 0; i < 12 * ranks; i++) EXPECT(fgetc(plain), i % 4 == 3 ? i / 4 : 0);
    EXPECT(fgetc(plain), EOF), fclose(plain);
}

static int narrow(void *memory, MPI_Datatype type, int count, void *stored, MPI_Offset first, void *state) {
    EXPECT(type == MPI_INT && state == &rank, 1);
    for (int i = 0; i < count; i++) ((short *)stored)[i] = (short)((int *)memory)[first + i];
    return count == 1 ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static int widen(void *memory, MPI_Datatype type, int count, void *stored, MPI_Offset first, void *state) {
    EXPECT(type == MPI_INT && state == &rank, 1);
    for (int i = 0; i < count; i++) ((int *)memory)[first + i] = ((short *)stored)[i];
    return MPI_SUCCESS;
}

static int two_bytes(MPI_Datatype type, MPI_Aint *extent, void *state) {
    EXPECT(type == MPI_INT && state == &rank, 1);
    return *extent = 2, MPI_SUCCESS;
}

CASE(user_representation, 2) {
    MUST(MPI_Register_datarep("short", widen, narrow, two_bytes, &rank));
    REFUSED(MPI_Register_datarep("short", widen, narrow, two_bytes, &rank), MPI_ERR_DUP_DATAREP);
    MPI_File file = open_with(FRESH, NULL, NULL);
    MPI_Datatype type, etype;
    MPI_Type_vector(3, 1, ranks, MPI_INT, &type);
    set_view(file, 2 * rank, MPI_INT, type, "short");
    int out[] = {rank, -7, 300}, in[3], size;
    char name[MPI_MAX_DATAREP_STRING];
    MPI_Offset bytes;
    MUST(MPI_File_write_all(file, out, 3, MPI_INT, MPI_STATUS_IGNORE));
    MUST(MPI_File_read_at(file, 0, in, 3, MPI_INT, MPI_STATUS_IGNORE)), EXPECT(memcmp(in, out, sizeof out), 0);
    MUST(MPI_File_get_size(file, &bytes)), EXPECT(bytes, 6 * ranks);
    REFUSED(MPI_File_write(file, out, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_CONVERSION);
    MUST(MPI_File_get_view(file, &bytes, &etype, &type, name)), MPI_Type_size(type, &size), MPI_Type_free(&type);
    EXPECT(bytes, 2 * rank), EXPECT(etype == MPI_INT, 1), EXPECT(size, sizeof out), EXPECT(strcmp(name, "short"), 0);
    MUST(MPI_File_close(&file));
}

static int raised;
static void count_error(MPI_File *file, int *code, ...) { (void)file, raised += *code != MPI_SUCCESS; }
static void forgive(MPI_File *file, int *code, ...) { (void)file, *code = MPI_SUCCESS; }

CASE(file_errors, 1, 3) {
    MPI_File file;
    MPI_Offset size;
    REFUSED(MPI_File_open(WORLD, "data", MPI_MODE_RDWR, MPI_INFO_NULL, &file), MPI_ERR_NO_SUCH_FILE);
    EXPECT(file == MPI_FILE_NULL, 1);
    REFUSED(MPI_File_open(WORLD, ".", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_BAD_FILE);
    EACH(amode, 0, MPI_MODE_RDONLY | MPI_MODE_RDWR, MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL)
        REFUSED(MPI_File_open(WORLD, "data", amode, MPI_INFO_NULL, &file), MPI_ERR_AMODE);
    if (ranks > 1) REFUSED(MPI_File_open(WORLD, "data", rank ? FRESH : MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_NOT_SAME);
    REFUSED(MPI_File_delete("absent", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    REFUSED(MPI_File_sync(MPI_FILE_NULL), MPI_ERR_FILE);

    MUST(MPI_File_open(WORLD, "ufs:data", MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    REFUSED(MPI_File_read(file, &size, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_ACCESS);
    REFUSED(MPI_File_write_at(file, -1, &size, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    REFUSED(MPI_File_write_at(file, INT64_MAX, &size, 2, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    REFUSED(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG);
    REFUSED(MPI_File_seek_shared(file, -1, MPI_SEEK_SET), MPI_ERR_ARG);
    REFUSED(MPI_File_write_all_end(file, &size, MPI_STATUS_IGNORE), MPI_ERR_IO);
    REFUSED(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL), MPI_ERR_TYPE);
    REFUSED(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "roman", MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP);
    if (ranks > 1) REFUSED(MPI_File_set_size(file, rank), MPI_ERR_NOT_SAME);
    MUST(MPI_File_preallocate(file, 100)), MUST(MPI_File_preallocate(file, 10));
    MUST(MPI_File_get_size(file, &size)), EXPECT(size, 100);
    MUST(MPI_File_set_size(file, 7)), MUST(MPI_File_get_size(file, &size)), EXPECT(size, 7);
    MUST(MPI_File_close(&file));

    MPI_Errhandler handler;
    MPI_File_create_errhandler(count_error, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler), MPI_Errhandler_free(&handler);
    REFUSED(MPI_File_open(WORLD, "data", FRESH | MPI_MODE_EXCL, MPI_INFO_NULL, &file), MPI_ERR_FILE_EXISTS);
    file = open_with(MPI_MODE_RDONLY, NULL, NULL);
    REFUSED(MPI_File_write(file, &size, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY);
    MUST(MPI_File_call_errhandler(file, MPI_ERR_IO));
    EXPECT(raised, 3);
    /* A call returns the code as the handler left it. */
    MPI_File_create_errhandler(forgive, &handler);
    MPI_File_set_errhandler(file, handler), MPI_Errhandler_free(&handler);
    MUST(MPI_File_set_size(file, 0));
    MUST(MPI_File_close(&file));
}

/* Only the aggregator meets the full disk, but every rank that gave data hears of it. */
CASE(full_disk, 3) {
    MPI_Info info;
    MPI_File file;
    MPI_Datatype type;
    MPI_Request request;
    MPI_Info_create(&info), MPI_Info_set(info, "cb_nodes", "1"), MPI_Info_set(info, "cb_buffer_size", " 100 ");
    MUST(MPI_File_open(WORLD, "/dev/full", MPI_MODE_WRONLY, info, &file)), MPI_Info_free(&info);
    MPI_Type_vector(100, 1, ranks, MPI_INT, &type);
    set_view(file, rank * sizeof(int), MPI_INT, type, "native");
    int out[100] = {0}, count = rank == 0 ? 0 : 100, class = rank == 0 ? MPI_SUCCESS : MPI_ERR_NO_SPACE;
    REFUSED(MPI_File_write_all(file, out, count, MPI_INT, MPI_STATUS_IGNORE), class);
    MUST(MPI_File_iwrite(file, out, count, MPI_INT, &request));
    REFUSED(MPI_Wait(&request, MPI_STATUS_IGNORE), class);
    MUST(MPI_File_close(&file));
}

static MPI_File log_file;

static void *append_records(void *unused) {
    for (int i = 0; i < 50; i++) MUST(MPI_File_write_shared(log_file, &(int){1}, 1, MPI_INT, MPI_STATUS_IGNORE));
    return unused;
}

THREADED_CASE(threads_share_a_file, 2) {
    pthread_t threads[3];
    log_file = open_with(FRESH, NULL, NULL);
    EACH(atomic, 0, 1) {
        MUST(MPI_File_set_atomicity(log_file, atomic));
        for (int i = 0; i < 3; i++) EXPECT(pthread_create(&threads[i], NULL, append_records, NULL), 0);
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    }
    MPI_Barrier(WORLD);
    int in[1000];
    MPI_Status status;
    MUST(MPI_File_read_at(log_file, 0, in, 1000, MPI_INT, &status)), EXPECT(count_of(&status, MPI_INT), 300 * ranks);
    for (int i = 0; i < 300 * ranks; i++) EXPECT(in[i], 1);
    MUST(MPI_File_close(&log_file));
}
