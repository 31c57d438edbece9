/* One-sided communication. */
#include "cases.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { PRIVATE, ALLOC_MEM, ALLOCATED, DYNAMIC };
#define EACH_KIND(kind) EACH(kind, PRIVATE, ALLOC_MEM, ALLOCATED, DYNAMIC)
enum { FENCE, PSCW, LOCK, LOCK_ALL };
#define EACH_MODE(mode) EACH(mode, FENCE, PSCW, LOCK, LOCK_ALL)
#define NEXT ((rank + 1) % ranks)
#define PREVIOUS ((rank + ranks - 1) % ranks)

/* A window of ints, all zero at first. Displacements count bytes from `starts`. */
struct window { MPI_Win win; int kind, *ints; MPI_Aint starts[16]; };

static struct window make(int kind, int count) {
    struct window w = {.kind = kind};
    MPI_Aint size = count * sizeof(int), start = 0;
    if (kind == ALLOCATED) MPI_Win_allocate(size, 1, MPI_INFO_NULL, WORLD, &w.ints, &w.win);
    else if (kind == ALLOC_MEM) MPI_Alloc_mem(size, MPI_INFO_NULL, &w.ints);
    else w.ints = malloc(size + 1);
    if (kind == PRIVATE || kind == ALLOC_MEM) MPI_Win_create(w.ints, size, 1, MPI_INFO_NULL, WORLD, &w.win);
    if (kind == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win);
        MPI_Win_attach(w.win, w.ints, size), MPI_Get_address(w.ints, &start);
    }
    memset(w.ints, 0, size);
    MPI_Allgather(&start, 1, MPI_AINT, w.starts, 1, MPI_AINT, WORLD);
    return w;
}

static void unmake(struct window *w) {
    MPI_Win_free(&w->win);
    if (w->kind == ALLOC_MEM) MPI_Free_mem(w->ints);
    else if (w->kind != ALLOCATED) free(w->ints);
}

static MPI_Group only(int member) {
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world), MPI_Group_incl(world, 1, &member, &group), MPI_Group_free(&world);
    return group;
}

/* An epoch in which each rank may reach the next. */
static void begin(int mode, MPI_Win win) {
    MPI_Group origin = only(PREVIOUS), target = only(NEXT);
    if (mode == FENCE) MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    else if (mode == PSCW) MPI_Win_post(origin, 0, win), MPI_Win_start(target, 0, win);
    else MPI_Barrier(WORLD);
    if (mode == LOCK) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, NEXT, 0, win);
    if (mode == LOCK_ALL) MPI_Win_lock_all(0, win);
    MPI_Group_free(&origin), MPI_Group_free(&target);
}

static void end(int mode, MPI_Win win) {
    if (mode == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    if (mode == PSCW) MPI_Win_complete(win), MPI_Win_wait(win);
    if (mode == LOCK) MPI_Win_unlock(NEXT, win);
    if (mode == LOCK_ALL) MPI_Win_unlock_all(win);
    if (mode >= LOCK) MPI_Barrier(WORLD), MPI_Win_sync(win);
}

/* Where a shape has its int i: contiguous, strided, or too irregular for a short description. */
static int position(int shape, int i) { return shape == 0 ? i : 2 * i + (shape == 2 && i % 7 % 3 == 0); }

static MPI_Datatype shaped(int shape, int count) {
    MPI_Datatype type;
    int *places = blank(count, sizeof *places);
    for (int i = 0; i < count; i++) places[i] = position(shape, i);
    if (shape < 2) MPI_Type_vector(count, 1, shape + 1, MPI_INT, &type);
    else MPI_Type_create_indexed_block(count, 1, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    free(places);
    return type;
}

static void move_data(int kind, int mode, int count, int here, int there) {
    DURING("kind %d, mode %d, %d ints, shapes %d and %d", kind, mode, count, here, there);
    struct window w = make(kind, 2 * count);
    MPI_Datatype ours = shaped(here, count), theirs = shaped(there, count);
    int *out = values(rank, 2 * count), *old = blank(2 * count, sizeof *old), *in = blank(2 * count, sizeof *in);
    MPI_Aint at = w.starts[NEXT];
    begin(mode, w.win);
    MPI_Put(out, 1, ours, NEXT, at, 1, theirs, w.win);
    end(mode, w.win), begin(mode, w.win);
    MPI_Accumulate(out, 1, ours, NEXT, at, 1, theirs, MPI_SUM, w.win);
    MPI_Get_accumulate(out, 1, ours, old, 1, ours, NEXT, at, 1, theirs, MPI_SUM, w.win);
    end(mode, w.win), begin(mode, w.win);
    MPI_Get(in, 1, ours, NEXT, at, 1, theirs, w.win);
    end(mode, w.win);
    for (int i = 0; i < count; i++) {
        int from = position(here, i), to = position(there, i);
        EXPECT(old[from], 2 * out[from]), EXPECT(in[from], 3 * out[from]), EXPECT(w.ints[to], 3 * value(PREVIOUS, from));
        w.ints[to] = 0;
    }
    for (int i = 0; i < 2 * count; i++) EXPECT(w.ints[i], 0);
    unmake(&w), MPI_Type_free(&ours), MPI_Type_free(&theirs);
    free(out), free(old), free(in);
}

CASE(every_route, 0, 3) {
    EACH_KIND(kind) {
        EACH_MODE(mode) move_data(kind, mode, 3, mode % 2, kind % 2), move_data(kind, mode, 2049, kind % 2, mode % 2);
        move_data(kind, kind, 0, 0, 0);
    }
    EACH(mode, FENCE, LOCK) move_data(PRIVATE, mode, 9000, 0, 2), move_data(PRIVATE, mode, 70000, mode == LOCK, 0);
    move_data(ALLOCATED, LOCK, 70000, 0, 1);
}

/* Short runs go a few thousand bytes at a time: to a target that is waiting in MPI, or else through the kernel. */
CASE(many_short_runs, 2, 3) {
    EACH(kind, PRIVATE, DYNAMIC) EACH(count, 2, 5, 1024, 1025, 5000) EACH(there, 1, 2) move_data(kind, LOCK_ALL, count, there - 1, there);
    enum { COUNT = 3000 };
    struct window w = make(PRIVATE, 2 * COUNT);
    MPI_Datatype theirs = shaped(2, COUNT);
    int *out = values(rank, COUNT), *old = blank(COUNT, sizeof *old);
    MPI_Win_lock_all(0, w.win), MPI_Barrier(WORLD);
    EACH(is_away, 0, 1) {
        if (rank == 1 && is_away) usleep(50000);
        for (int turn = 0; turn < 2 && rank == 0; turn++) {
            /* The origin covers only part of what it fetches. */
            MPI_Get_accumulate(out, 1500, MPI_INT, old, COUNT, MPI_INT, 1, 0, 1, theirs, MPI_SUM, w.win), MPI_Win_flush(1, w.win);
            for (int i = 0; i < COUNT; i++) EXPECT(old[i], i < 1500 ? (2 * is_away + turn) * out[i] : 0);
        }
        MPI_Barrier(WORLD);
    }
    MPI_Win_unlock_all(w.win), unmake(&w), MPI_Type_free(&theirs), free(out), free(old);
}

/* Each epoch overwrites the last one's value from another origin, with no pause for the target to catch up. */
CASE(fences_keep_epochs_apart, 2, 3, 9) {
    EACH(kind, PRIVATE, ALLOCATED) {
        struct window w = make(kind, 2 * 3000);
        int *out = blank(3000, sizeof *out);
        MPI_Win_fence(MPI_MODE_NOPRECEDE, w.win);
        for (int step = 0; step < 30; step++) {
            int count = step % 3 ? 1 : 3000, half = step % 2 * 3000;
            out[0] = out[count - 1] = value(rank, step);
            MPI_Put(out, count, MPI_INT, (rank + step) % ranks, half * sizeof(int), count, MPI_INT, w.win);
            MPI_Win_fence(0, w.win);
            EXPECT(w.ints[half + count - 1], value((rank + (ranks - 1) * step) % ranks, step));
        }
        unmake(&w), free(out);
    }
}

static void count_together(int kind) {
    enum { TIMES = 20 };
    struct window w = make(kind, 4);
    MPI_Aint at = w.starts[0];
    int one = 1, seen, last = -1;
    MPI_Win_lock_all(0, w.win);
    for (int time = 0; time < TIMES; time++, last = seen) {
        MPI_Accumulate(&one, 1, MPI_INT, 0, at, 1, MPI_INT, MPI_SUM, w.win);
        MPI_Fetch_and_op(&one, &seen, MPI_INT, 0, at, MPI_SUM, w.win), MPI_Win_flush_local(0, w.win);
        EXPECT(seen >= last + 2, 1);
        for (int guess = -1, found = 0, next; found != guess;) {
            guess = found, next = guess + 1;
            MPI_Compare_and_swap(&next, &guess, &found, MPI_INT, 0, at + 4, w.win), MPI_Win_flush(0, w.win);
        }
    }
    MPI_Win_unlock_all(w.win);
    /* Two ints that only an exclusive lock keeps equal. */
    for (int time = 0, pair[2]; time < 2 * TIMES; time++) {
        MPI_Win_lock(time % 2 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, w.win);
        MPI_Get(pair, 2, MPI_INT, 0, at + 8, 2, MPI_INT, w.win), MPI_Win_flush(0, w.win);
        EXPECT(pair[0]++, pair[1]++);
        for (int i = 0; i < 2 && time % 2; i++) {
            MPI_Put(pair + i, 1, MPI_INT, 0, at + 8 + 4 * i, 1, MPI_INT, w.win), MPI_Win_flush_all(w.win);
        }
        MPI_Win_unlock(0, w.win);
    }
    MPI_Barrier(WORLD), MPI_Win_sync(w.win);
    for (int i = 0; i < 4 && rank == 0; i++) EXPECT(w.ints[i], (i ? 1 : 2) * TIMES * ranks);
    unmake(&w);
}

CASE(atomics_and_locks, 1, 4) {
    EACH_KIND(kind) DURING("kind %d", kind), count_together(kind);
}

/* The target makes no MPI call until the origins have finished. Earlier epochs must leave it nothing to answer. */
/* After a flush, a fabric moves the data by itself. That must not outlast the lock, or come before the next one. */
CASE(copies_stay_within_their_lock, 2, 3) {
    enum { ROUNDS = 6 };
    EACH(kind, PRIVATE, ALLOCATED, DYNAMIC) EACH(count, 1, 100000) {
        DURING("kind %d, %d ints", kind, count);
        struct window w = make(kind, count + 1);
        int *first = blank(count, sizeof *first), *second = blank(count, sizeof *second);
        MPI_Aint at = w.starts[0] + sizeof(int);
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
            MPI_Get(first, count, MPI_INT, 0, at, count, MPI_INT, w.win), MPI_Win_flush(0, w.win);
            MPI_Get(second, count, MPI_INT, 0, at, count, MPI_INT, w.win), MPI_Win_flush(0, w.win);
            for (int i = 0; i < count; i++) EXPECT(first[i], first[0]), EXPECT(second[i]++, first[0]);
            MPI_Put(second, count, MPI_INT, 0, at, count, MPI_INT, w.win);
            MPI_Win_unlock(0, w.win);
        }
        MPI_Barrier(WORLD), MPI_Win_sync(w.win);
        for (int i = 0; i <= count; i++) EXPECT(w.ints[i], rank == 0 && i > 0 ? ROUNDS * ranks : 0);
        free(first), free(second), unmake(&w);
    }
}

static void reach_busy_target(int kind) {
    struct window w = make(kind, 1 + 100000);
    int *out = values(0, 100000), one = 1;
    EACH(mode, PSCW, FENCE) begin(mode, w.win), end(mode, w.win);
    if (rank == 0) {
        while (*(volatile int *)w.ints != ranks - 1) usleep(1000);
        MPI_Win_sync(w.win), expect_values(w.ints + 1, 0, 100000);
    } else {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
        MPI_Put(out, 100000, MPI_INT, 0, w.starts[0] + 4, 100000, MPI_INT, w.win), MPI_Win_flush(0, w.win);
        MPI_Accumulate(&one, 1, MPI_INT, 0, w.starts[0], 1, MPI_INT, MPI_SUM, w.win);
        MPI_Win_unlock(0, w.win);
    }
    unmake(&w), free(out);
}

CASE(target_computes, 2, 4) {
    EACH_KIND(kind) reach_busy_target(kind);
}

/* Each operation races to be done by its origin or by a target that is in and out of MPI. */
CASE(target_comes_and_goes, 2, 3) {
    enum { MOST = 1100, TIMES = 150 };
    EACH(kind, PRIVATE, DYNAMIC) EACH(count, 1, 9, 1024, MOST) {
        DURING("kind %d, %d ints", kind, count);
        struct window w = make(kind, ranks * MOST);
        MPI_Aint at = w.starts[0] + rank * MOST * sizeof(int);
        int *out = values(rank, count), *old = blank(count, sizeof *old), *in = blank(count, sizeof *in), over = 0, found;
        MPI_Win_lock_all(0, w.win);
        for (int time = 0; time < TIMES && rank > 0; time++) {
            MPI_Put(out, count, MPI_INT, 0, at, count, MPI_INT, w.win), MPI_Win_flush(0, w.win);
            MPI_Accumulate(out, count, MPI_INT, 0, at, count, MPI_INT, MPI_SUM, w.win);
            MPI_Get_accumulate(out, count, MPI_INT, old, count, MPI_INT, 0, at, count, MPI_INT, MPI_SUM, w.win);
            int expected = 3 * out[0];
            MPI_Compare_and_swap(&time, &expected, &found, MPI_INT, 0, at, w.win), MPI_Win_flush(0, w.win);
            MPI_Get(in, count, MPI_INT, 0, at, count, MPI_INT, w.win), MPI_Win_flush(0, w.win);
            EXPECT(found, expected);
            for (int i = 0; i < count; i++) EXPECT(old[i], 2 * out[i]), EXPECT(in[i], i ? 3 * out[i] : time);
        }
        MPI_Win_unlock_all(w.win);
        MPI_Request end;
        MPI_Ibarrier(WORLD, &end);
        for (int turn = 0; !over; turn++) {
            MPI_Test(&end, &over, MPI_STATUS_IGNORE);
            if (turn % 2000 == 0) usleep(1);
        }
        unmake(&w), free(out), free(old), free(in);
    }
}

/* As in a container that forbids cross-memory copy. */
BARE_CASE(kernel_refuses_to_copy, 3) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(rules), rules}), 0);
    MPI_Init(NULL, NULL), MPI_Comm_rank(WORLD, &rank);
    EACH_MODE(mode) move_data(PRIVATE, mode, 20000, 0, 0);
    count_together(PRIVATE), reach_busy_target(DYNAMIC);
    MPI_Finalize();
}

/* More than an origin may leave outstanding. */
CASE(many_in_one_epoch, 2) {
    enum { COUNT = 5000 };
    EACH(mode, FENCE, LOCK) {
        struct window w = make(PRIVATE, 64);
        int *in = blank(COUNT, sizeof *in), ones[64];
        for (int i = 0; i < 64; i++) ones[i] = 1;
        begin(mode, w.win);
        for (int i = 0; i < COUNT; i++) MPI_Accumulate(ones, 64, MPI_INT, NEXT, 0, 64, MPI_INT, MPI_SUM, w.win);
        for (int i = 0; i < COUNT; i++) MPI_Fetch_and_op(ones, in + i, MPI_INT, NEXT, 0, MPI_SUM, w.win);
        end(mode, w.win);
        for (int i = 0; i < COUNT; i++) EXPECT(in[i], COUNT + i);
        unmake(&w), free(in);
    }
}

CASE(requests, 1, 3) {
    EACH(kind, PRIVATE, ALLOCATED) EACH(count, 1, 70000) {
        struct window w = make(kind, count);
        int *out = values(rank, count), *in = blank(2 * count, sizeof *in);
        MPI_Request requests[3];
        MPI_Win_lock_all(0, w.win);
        MPI_Rput(out, count, MPI_INT, NEXT, 0, count, MPI_INT, w.win, requests), MPI_Wait(requests, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++) out[i] = 1;
        MPI_Win_flush(NEXT, w.win);
        MPI_Rget(in, count, MPI_INT, NEXT, 0, count, MPI_INT, w.win, requests), MPI_Wait(requests, MPI_STATUS_IGNORE);
        expect_values(in, rank, count);
        MPI_Raccumulate(out, count, MPI_INT, NEXT, 0, count, MPI_INT, MPI_REPLACE, w.win, requests);
        MPI_Rget_accumulate(NULL, 0, MPI_DATATYPE_NULL, in, count, MPI_INT, NEXT, 0, count, MPI_INT, MPI_NO_OP, w.win,
                            requests + 1);
        MPI_Rget(in, count, MPI_INT, MPI_PROC_NULL, 0, count, MPI_INT, w.win, requests + 2);
        for (int done = 0; !done;) MPI_Testall(3, requests, &done, MPI_STATUSES_IGNORE);
        for (int i = 0; i < 2 * count; i++) EXPECT(in[i], i < count ? 1 : UNTOUCHED);
        MPI_Win_unlock_all(w.win);
        unmake(&w), free(out), free(in);
    }
}

CASE(shared_memory, 1, 4) {
    MPI_Comm host;
    MPI_Win win;
    MPI_Aint size;
    int me, members, unit, *own, *part, *first;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &me), MPI_Comm_size(host, &members);
    enum { SHARE = 5 << 20 }; /* ints, so that the parts are far apart */
    MPI_Win_allocate_shared((MPI_Aint)(me > 0) * SHARE * sizeof(int), sizeof(int), MPI_INFO_NULL, host, &own, &win);
    if (me > 0) *own = value(me, 0);
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &unit, &first);
    EXPECT(size, (members > 1) * SHARE * sizeof(int)), EXPECT(unit, sizeof(int));
    for (int other = 1; other < members; other++) {
        MPI_Win_shared_query(win, other, &size, &unit, &part);
        EXPECT(part - first, (other - 1) * SHARE), EXPECT(*part, value(other, 0));
    }
    MPI_Info apart;
    MPI_Win_free(&win), MPI_Info_create(&apart), MPI_Info_set(apart, "alloc_shared_noncontig", "true");
    MPI_Win_allocate_shared(me * sizeof(int), sizeof(int), apart, host, &own, &win);
    for (int other = 0; other < members; other++) {
        MPI_Win_shared_query(win, other, &size, &unit, &part);
        EXPECT(size, other * sizeof(int)), EXPECT(part == NULL, other == 0);
    }
    MPI_Win_free(&win), MPI_Info_free(&apart), return_errors();
    if (members < ranks) REFUSED(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, WORLD, &own, &win), MPI_ERR_RMA_SHARED);
    MPI_Comm_free(&host);
}

CASE(bad_calls, 2) {
    EACH(kind, PRIVATE, ALLOCATED) {
        struct window w = make(kind, 2);
        MPI_Win win = w.win;
        int data[4] = {0};
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        REFUSED(MPI_Put(data, 1, MPI_INT, NEXT, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Win_unlock(NEXT, win), MPI_ERR_RMA_SYNC), REFUSED(MPI_Win_flush(NEXT, win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Win_complete(win), MPI_ERR_RMA_SYNC), REFUSED(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Win_lock(-7, NEXT, 0, win), MPI_ERR_LOCKTYPE), REFUSED(MPI_Win_fence(-1, win), MPI_ERR_ASSERT);
        REFUSED(MPI_Win_attach(win, data, 4), MPI_ERR_RMA_FLAVOR);
        MUST(MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, win));
        MUST(MPI_Put(data, 2, MPI_INT, NEXT, 0, 2, MPI_INT, win));
        REFUSED(MPI_Put(data, 2, MPI_INT, NEXT, 1, 2, MPI_INT, win), MPI_ERR_RMA_RANGE);
        REFUSED(MPI_Get(data, 1, MPI_INT, NEXT, INTPTR_MAX, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
        REFUSED(MPI_Put(data, 1, MPI_INT, NEXT, -4, 1, MPI_INT, win), MPI_ERR_DISP);
        REFUSED(MPI_Put(data, 2, MPI_INT, NEXT, 0, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
        REFUSED(MPI_Get(data, 1, MPI_INT, NEXT, 0, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
        REFUSED(MPI_Put(data, 1, MPI_INT, ranks, 0, 1, MPI_INT, win), MPI_ERR_RANK);
        REFUSED(MPI_Put(data, 1, MPI_INT, rank, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Accumulate(data, 1, MPI_INT, NEXT, 0, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
        REFUSED(MPI_Compare_and_swap(data, data + 1, data + 2, MPI_FLOAT, NEXT, 0, win), MPI_ERR_TYPE);
        REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC), REFUSED(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
        MUST(MPI_Win_unlock(NEXT, win));
        REFUSED(MPI_Put(data, 2, MPI_INT, NEXT, 0, 2, MPI_INT, win), MPI_ERR_RMA_SYNC);
        unmake(&w);
    }
}

/* Only the target knows what is attached, so the error may come from the call or from the one that completes it. */
CASE(unattached_memory, 2) {
    enum { COUNT = 70000 };
    struct window w = make(DYNAMIC, COUNT);
    int *data = values(rank, COUNT), code;
    MPI_Aint at = w.starts[NEXT];
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    REFUSED(MPI_Win_attach(w.win, w.ints + 1, 4), MPI_ERR_RMA_ATTACH), REFUSED(MPI_Win_detach(w.win, data), MPI_ERR_BASE);
    for (int i = 0; i < 600; i++) MUST(MPI_Win_attach(w.win, data + 599 - i, 4));
    for (int i = 0; i < 600; i++) MUST(MPI_Win_detach(w.win, data + i));
    MPI_Win_lock_all(0, w.win);
    EACH(count, 2, COUNT) EACH(call, 0, 1, 2) {
        MPI_Aint past = at + (COUNT - count + 1) * sizeof(int);
        if (call == 0) code = MPI_Put(data, count, MPI_INT, NEXT, past, count, MPI_INT, w.win);
        if (call == 1) code = MPI_Get(data, count, MPI_INT, NEXT, past, count, MPI_INT, w.win);
        if (call == 2) code = MPI_Accumulate(data, count, MPI_INT, NEXT, past, count, MPI_INT, MPI_SUM, w.win);
        REFUSED(code ? code : MPI_Win_flush(NEXT, w.win), MPI_ERR_RMA_RANGE);
    }
    MUST(MPI_Put(data, 1, MPI_INT, NEXT, at, 1, MPI_INT, w.win));
    MUST(MPI_Win_unlock_all(w.win));
    MPI_Barrier(WORLD), MUST(MPI_Win_fence(0, w.win));
    code = MPI_Put(data, 1, MPI_INT, NEXT, at - 4, 1, MPI_INT, w.win);
    REFUSED(code ? code : MPI_Win_fence(0, w.win), MPI_ERR_RMA_RANGE);
    for (int i = 0; i < COUNT; i++) EXPECT(w.ints[i], i ? 0 : value(PREVIOUS, 0));
    unmake(&w), free(data);
}

static int calls;
static void on_error(MPI_Win *win, int *code, ...) { (void)win, calls += error_class(*code) == MPI_ERR_RMA_SYNC; }
static int on_delete(MPI_Win win, int key, void *held, void *state) { return (void)win, (void)key, calls += held == state, 0; }

CASE(properties, 2) {
    MPI_Win win;
    MPI_Info info;
    MPI_Errhandler handler;
    char text[MPI_MAX_OBJECT_NAME], *base;
    int flag, key;
    void *got;
    MPI_Info_create(&info), MPI_Info_set(info, "no_locks", "True"), MPI_Info_set(info, "accumulate_ops", "nonsense");
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Win_allocate(100, 4, info, WORLD, &base, &win), MPI_Info_free(&info);
    EXPECT((uintptr_t)base % 65536, 0);
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, "no_locks", 20, text, &flag), EXPECT(strcmp(text, "true"), 0);
    MPI_Info_get(info, "accumulate_ops", 20, text, &flag), EXPECT(strcmp(text, "same_op_no_op"), 0);
    MPI_Win_get_attr(win, MPI_WIN_BASE, &got, &flag), EXPECT(got == base, 1);
    MPI_Win_get_attr(win, MPI_WIN_SIZE, &got, &flag), EXPECT(*(MPI_Aint *)got, 100);
    MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, &got, &flag), EXPECT(*(int *)got, 4);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &got, &flag), EXPECT(*(int *)got, MPI_WIN_FLAVOR_ALLOCATE);
    MPI_Win_get_attr(win, MPI_WIN_MODEL, &got, &flag), EXPECT(*(int *)got, MPI_WIN_UNIFIED);
    MPI_Win_set_name(win, "halo"), MPI_Win_get_name(win, text, &flag), EXPECT(strcmp(text, "halo"), 0);
    MPI_Win_create_errhandler(on_error, &handler), MPI_Win_set_errhandler(win, handler), MPI_Errhandler_free(&handler);
    MPI_Win_unlock_all(win), EXPECT(calls, 1);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, on_delete, &key, text), MPI_Win_set_attr(win, key, text);
    MPI_Win_free(&win), EXPECT(calls, 2);
    MPI_Win_free_keyval(&key), MPI_Info_free(&info);
}

static void *add_to_all(void *window) {
    MPI_Win win = ((struct window *)window)->win;
    for (int time = 0, one = 1, old; time < 30 * ranks; time++) {
        MPI_Fetch_and_op(&one, &old, MPI_INT, time % ranks, 0, MPI_SUM, win), MPI_Win_flush(time % ranks, win);
    }
    return NULL;
}

THREADED_CASE(threads_share_an_epoch, 3) {
    EACH(kind, PRIVATE, ALLOCATED) {
        struct window w = make(kind, 1);
        pthread_t threads[3];
        begin(LOCK_ALL, w.win);
        for (int i = 0; i < 3; i++) pthread_create(threads + i, NULL, add_to_all, &w);
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
        end(LOCK_ALL, w.win);
        EXPECT(*w.ints, 3 * 30 * ranks);
        unmake(&w);
    }
}

#if MPI_VERSION >= 4
/* MPI_PROC_NULL means the first rank with memory, even if only the caller's own memory is within its reach. */
CASE(null_rank_shares_the_first_part, 2) {
    char memory[2];
    void *base;
    int unit;
    MPI_Aint size, first_size;
    MPI_Win win;
    MPI_Win_create(memory, rank + 1, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_shared_query(win, 0, &first_size, &unit, &base);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &unit, &base), EXPECT(size, first_size);
    MPI_Win_free(&win);
}
#endif
