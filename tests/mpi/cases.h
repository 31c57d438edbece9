/* What every file of cases shares, main included. Each file is a program of its own:
 *
 *     mpiexec -n 3 collectives unsigned_min_max 3
 *     collectives --list
 *
 * CASE(name, 1, 3) { ... } is a case to run at 1 rank and at 3. A count of 0 is one process with no launcher.
 * THREADED_CASE gets MPI_THREAD_MULTIPLE. BARE_CASE starts and ends MPI itself.
 * Each file is built with the peers' headers too, so put what they lack inside `#if MPI_VERSION >= 4` or 5.
 * A job starts in an empty folder, where it may write files.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define EACH(name, ...) \
    for (int name##_all[] = {__VA_ARGS__}, name##_at = 0, name; \
         name##_at < LENGTH(name##_all) && (name = name##_all[name##_at], 1); name##_at++)

/* DURING names the variant in hand, for the message of an EXPECT that fails. */
#define DURING(...) snprintf(variant, sizeof variant, __VA_ARGS__)
#define EXPECT(got, want) expect((long long)(got), (long long)(want), #got, __LINE__)
#define MUST(call) expect(call, MPI_SUCCESS, #call, __LINE__) /* for file calls, whose errors are not fatal */
/* After return_errors(), for a call that must fail with this class. */
#define REFUSED(call, class) expect(error_class(call), class, #call, __LINE__)

#define CASE(name, ...) DECLARE(name, PLAIN, #__VA_ARGS__)
#define THREADED_CASE(name, ...) DECLARE(name, THREADED, #__VA_ARGS__)
#define BARE_CASE(name, ...) DECLARE(name, BARE, #__VA_ARGS__)
#define DECLARE(name, start, counts) \
    static void name(void); \
    static struct entry name##_entry = {#name, counts, name, start, NULL}; \
    __attribute__((constructor)) static void name##_enter(void) { name##_entry.next = cases, cases = &name##_entry; } \
    static void name(void)

enum { UNTOUCHED = -1 };
static struct entry { const char *name, *counts; void (*run)(void); enum { PLAIN, THREADED, BARE } start; struct entry *next; } *cases;
static int rank, ranks;
static char variant[160], **arguments;

static inline void expect(long long got, long long want, const char *what, int line) {
    if (got == want) return;
    fprintf(stderr, "wrong: rank %d, line %d: %s is %lld, want %lld [%s]\n", rank, line, what, got, want, variant);
    usleep(200000); /* an abort can overtake the message */
    int started, ended;
    MPI_Initialized(&started), MPI_Finalized(&ended);
    if (started && !ended) MPI_Abort(WORLD, 3);
    exit(3);
}

/* Well-mixed bits that depend on both arguments. */
static inline uint64_t bits(uint64_t a, uint64_t b) {
    uint64_t x = (a + 1) * 0x9e3779b97f4a7c15u + b;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

/* What rank `from` holds at index i. Never UNTOUCHED, and small enough to sum. */
static inline int value(int from, size_t i) { return (int)(bits(from, i) >> 44); }

/* Memory with every bit set, so that its ints read UNTOUCHED. */
static inline void *blank(size_t count, size_t size) {
    void *memory = malloc(count * size + 1);
    EXPECT(memory != NULL, 1);
    return memset(memory, UNTOUCHED, count * size);
}

static inline int *values(int from, size_t count) {
    int *held = blank(count, sizeof *held);
    for (size_t i = 0; i < count; i++) held[i] = value(from, i);
    return held;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline int error_class(int code) {
    MPI_Error_class(code, &code);
    return code;
}

static inline void return_errors(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

static inline void expect_values(const int *got, int from, size_t count) {
    for (size_t i = 0; i < count; i++) EXPECT(got[i], value(from, i));
}

int main(int argc, char **argv) {
    if (argc == 2 && !strcmp(argv[1], "--list")) {
        for (struct entry *entry = cases; entry; entry = entry->next) printf("%s, %s\n", entry->name, entry->counts);
        return 0;
    }
    struct entry *chosen = argc == 3 ? cases : NULL;
    while (chosen && strcmp(chosen->name, argv[1])) chosen = chosen->next;
    if (!chosen) return fprintf(stderr, "usage: mpiexec -n RANKS %s CASE RANKS\n", argv[0]), 2;
    arguments = argv, ranks = atoi(argv[2]);
    if (chosen->start != BARE) {
        int wanted = chosen->start == THREADED ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, provided, world_size;
        MPI_Init_thread(NULL, NULL, wanted, &provided);
        MPI_Comm_rank(WORLD, &rank);
        MPI_Comm_size(WORLD, &world_size);
        EXPECT(world_size, ranks);
        EXPECT(provided >= wanted, 1);
    }
    chosen->run();
    if (chosen->start != BARE) MPI_Finalize();
    puts("case finished");
    return 0;
}
