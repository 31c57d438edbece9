/* MPI-IO over a model of a network file system whose hosts' caches know nothing of each other. Run one rank a host.
 *
 * This program replaces the C library's calls on the file. A write stays in the process until fdatasync. What has
 * been read, and the file's size, stay as they were until posix_fadvise drops them. Every transfer is cut short. */
#define _GNU_SOURCE
#include "../mpi/cases.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { CAPACITY = 1 << 18, LONGEST_TRANSFER = 3001, INTS = 5000 };
static char cache[CAPACITY], is_dirty[CAPACITY];
static long cached_size, writes, bytes_written;
static int is_loaded;

static int is_modelled(int descriptor) {
    struct stat named, opened;
    return !stat("data", &named) && !fstat(descriptor, &opened) && named.st_ino == opened.st_ino && named.st_dev == opened.st_dev;
}

/* Reads ahead as far as there is to read. */
static void load(int descriptor) {
    static char stored[CAPACITY];
    if (is_loaded) return;
    cached_size = syscall(SYS_pread64, descriptor, memset(stored, 0, CAPACITY), CAPACITY, 0), is_loaded = 1;
    for (long i = 0; i < CAPACITY; i++)
        if (!is_dirty[i]) cache[i] = stored[i];
        else if (i >= cached_size) cached_size = i + 1;
}

ssize_t pread(int descriptor, void *memory, size_t len, off_t offset) {
    if (!is_modelled(descriptor)) return syscall(SYS_pread64, descriptor, memory, len, offset);
    load(descriptor);
    if (offset >= cached_size) return 0;
    if (len > (size_t)(cached_size - offset)) len = cached_size - offset;
    if (len > LONGEST_TRANSFER) len = LONGEST_TRANSFER;
    return memcpy(memory, cache + offset, len), len;
}

ssize_t pwrite(int descriptor, const void *memory, size_t len, off_t offset) {
    if (!is_modelled(descriptor)) return syscall(SYS_pwrite64, descriptor, memory, len, offset);
    load(descriptor);
    if (len > LONGEST_TRANSFER) len = LONGEST_TRANSFER;
    memcpy(cache + offset, memory, len), memset(is_dirty + offset, 1, len);
    if (cached_size < (long)(offset + len)) cached_size = offset + len;
    return writes++, bytes_written += len, len;
}

off_t lseek(int descriptor, off_t offset, int whence) {
    if (!is_modelled(descriptor) || whence != SEEK_END) return syscall(SYS_lseek, descriptor, offset, whence);
    return load(descriptor), cached_size + offset;
}

int fdatasync(int descriptor) {
    for (long start = 0, end; start < CAPACITY; start = end + 1) {
        for (end = start; end < CAPACITY && is_dirty[end]; end++) is_dirty[end] = 0;
        if (end > start) EXPECT(syscall(SYS_pwrite64, descriptor, cache + start, end - start, start), end - start);
    }
    return 0;
}

int posix_fadvise(int descriptor, off_t offset, off_t len, int advice) {
    if (is_modelled(descriptor) && offset == 0 && len == 0 && advice == POSIX_FADV_DONTNEED) is_loaded = 0;
    return 0;
}

static MPI_File file;

static void open_file(const char *coherent) {
    MPI_Info info;
    MPI_Info_create(&info), MPI_Info_set(info, "rampion_coherent_caches", coherent);
    is_loaded = 0;
    MUST(MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info, &file));
    MPI_Info_free(&info);
}

/* Shows the ints of one rank, of which each has every `ranks`th. */
static void view_of(int owner) {
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, ranks * sizeof(int), &type), MPI_Type_commit(&type);
    MUST(MPI_File_set_view(file, owner * sizeof(int), MPI_INT, type, "native", MPI_INFO_NULL)), MPI_Type_free(&type);
}

static void put(int together, int seed) {
    int *out = values(seed, INTS);
    MUST((together ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, out, INTS, MPI_INT, MPI_STATUS_IGNORE)), free(out);
}

static int holds(int together, int seed) {
    int *in = blank(INTS, sizeof *in), *out = values(seed, INTS);
    MUST((together ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, in, INTS, MPI_INT, MPI_STATUS_IGNORE));
    int same = !memcmp(in, out, INTS * sizeof *in);
    return free(in), free(out), same;
}

static void sync_barrier_sync(void) { MUST(MPI_File_sync(file)), MPI_Barrier(WORLD), MUST(MPI_File_sync(file)); }

/* A rank sees its own last write, whichever hosts moved the bytes. After a sync it sees the others'. */
CASE(consistency, 3) {
    open_file("false");
    int seed = 0, next = (rank + 1) % ranks;
    EACH(first, 0, 1) EACH(second, 0, 1) EACH(reading, 0, 1) {
        DURING("writes together %d and %d, read together %d", first, second, reading);
        view_of(rank);
        put(first, (seed += ranks) + rank), put(second, (seed += ranks) + rank);
        EXPECT(holds(reading, seed + rank), 1);
        sync_barrier_sync(), view_of(next);
        EXPECT(holds(reading, seed + next), 1);
        sync_barrier_sync();
    }
    MUST(MPI_File_close(&file));
}

CASE(few_large_writes, 3) {
    open_file("false"), view_of(rank), put(1, rank);
    long all[] = {writes, bytes_written};
    MPI_Allreduce(MPI_IN_PLACE, all, 2, MPI_LONG, MPI_SUM, WORLD);
    EXPECT(all[1], sizeof(int) * INTS * ranks), EXPECT(all[0] <= all[1] / LONGEST_TRANSFER + ranks, 1);
    MUST(MPI_File_close(&file));
}

CASE(atomic_and_shared, 3) {
    open_file("false");
    MUST(MPI_File_set_atomicity(file, 1));
    for (int turn = 0; turn < 2 * ranks; turn++) {
        if (turn % ranks == rank) put(0, turn);
        MPI_Barrier(WORLD), EXPECT(holds(0, turn), 1), MPI_Barrier(WORLD);
    }
    MUST(MPI_File_set_atomicity(file, 0));
    EACH(round, 1, 2) {
        MPI_Offset end;
        MUST(MPI_File_seek_shared(file, 0, MPI_SEEK_END)), MUST(MPI_File_get_position_shared(file, &end));
        EXPECT(end, sizeof(int) * (INTS + (round - 1) * ranks)), MPI_Barrier(WORLD);
        MUST(MPI_File_write_shared(file, &(int){1 << rank}, 1, MPI_INT, MPI_STATUS_IGNORE));
    }
    sync_barrier_sync();
    int in[3];
    MUST(MPI_File_read_at(file, sizeof(int) * (INTS + ranks), in, 3, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT(in[0] | in[1] | in[2], 7);
    MUST(MPI_File_close(&file));
}

/* The model has teeth: a library that trusted the caches would read stale data. */
CASE(trusting_the_caches_fails, 3) {
    open_file("true"), view_of(rank), put(1, rank);
    EXPECT(holds(0, rank), 0);
    MUST(MPI_File_close(&file));
}
