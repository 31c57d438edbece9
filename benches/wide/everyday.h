/* What applications and libraries call around their messages, and benchmarks seldom time. Part of cases.h. */

static int next_rank(void) { return (rank + 1) % ranks; }
static int previous_rank(void) { return (rank + ranks - 1) % ranks; }

static void shift(const void *sent, int count, MPI_Datatype type) {
    MPI_Sendrecv(sent, count, type, next_rank(), 0, in, doubles, MPI_DOUBLE, previous_rank(), 0, WORLD, IGNORED);
}

/* ---- Other ways to pass N bytes round the ring of ranks. ---- */

static int synchronous(void) {
    MPI_Irecv(in, n, MPI_BYTE, previous_rank(), 0, WORLD, requests);
    MPI_Ssend(out, n, MPI_BYTE, next_rank(), 0, WORLD);
    MPI_Wait(requests, IGNORED);
    return 1;
}

static void *attached;
static void open_buffered(void) {
    int size = 8 * (n + MPI_BSEND_OVERHEAD);
    MPI_Buffer_attach(attached = malloc(size), size);
}
static void close_buffered(void) { MPI_Buffer_detach(&attached, &(int){0}), free(attached); }

/* The barrier keeps any rank from running so far ahead that its buffer fills. */
static int buffered(void) {
    MPI_Bsend(out, n, MPI_BYTE, next_rank(), 0, WORLD);
    MPI_Recv(in, n, MPI_BYTE, previous_rank(), 0, WORLD, IGNORED);
    return barrier();
}

static void open_standing(void) {
    MPI_Recv_init(in, n, MPI_BYTE, previous_rank(), 0, WORLD, requests);
    MPI_Send_init(out, n, MPI_BYTE, next_rank(), 0, WORLD, requests + 1);
}
static int standing(void) { MPI_Startall(2, requests), MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); return 1; }
static void close_standing(void) { MPI_Request_free(requests), MPI_Request_free(requests + 1); }

static int replace(void) {
    memcpy(in, out, n);
    MPI_Sendrecv_replace(in, n, MPI_BYTE, next_rank(), 0, previous_rank(), 0, WORLD, IGNORED);
    return 1;
}

static int matched(void) {
    MPI_Message message;
    MPI_Status status;
    int count;
    MPI_Isend(out, n, MPI_BYTE, next_rank(), 0, WORLD, requests);
    MPI_Mprobe(previous_rank(), 0, WORLD, &message, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    MPI_Mrecv(in, count, MPI_BYTE, &message, IGNORED);
    MPI_Wait(requests, IGNORED);
    return 1;
}

/* Each receive is posted after its message has come. */
static int late(void) {
    MPI_Isend(out, n, MPI_BYTE, next_rank(), 0, WORLD, requests);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, next_rank(), 1, NULL, 0, MPI_BYTE, previous_rank(), 1, WORLD, IGNORED);
    MPI_Recv(in, n, MPI_BYTE, previous_rank(), 0, WORLD, IGNORED);
    MPI_Wait(requests, IGNORED);
    return 1;
}

/* Ranks do not know who will send to them: a nonblocking barrier says when all has been received. */
static int consensus(void) {
    static int tag;
    tag = 2 + !(tag & 1);
    MPI_Issend(out, n, MPI_BYTE, next_rank(), tag, WORLD, requests);
    for (int is_sent = 0, is_over = 0, found; !is_over;) {
        MPI_Status status;
        MPI_Iprobe(MPI_ANY_SOURCE, tag, WORLD, &found, &status);
        if (found) MPI_Recv(in, n, MPI_BYTE, status.MPI_SOURCE, tag, WORLD, IGNORED);
        if (is_sent) MPI_Test(requests, &is_over, IGNORED);
        else if (MPI_Test(requests, &is_sent, IGNORED), is_sent) MPI_Ibarrier(WORLD, requests);
    }
    return 1;
}

static int alone(void) { MPI_Sendrecv(out, n, MPI_BYTE, 0, 0, in, n, MPI_BYTE, 0, 0, MPI_COMM_SELF, IGNORED); return 1; }

static int passing_buffer(void) {
    void *buffer;
    MPI_Alloc_mem(n, MPI_INFO_NULL, &buffer);
    shift(memcpy(buffer, out, n), n, MPI_BYTE);
    MPI_Free_mem(buffer);
    return 1;
}

/* ---- Types that are made for one message, and packing by hand. The types pick about every third double. ---- */

static int *offsets;
static void open_offsets(void) {
    offsets = malloc(sizeof *offsets * doubles);
    for (int i = 0; i < doubles; i++) offsets[i] = i * 3 + i % 7 % 3;
    MPI_Type_create_indexed_block(doubles, 1, offsets, MPI_DOUBLE, &layout), MPI_Type_commit(&layout);
}
static void close_offsets(void) { close_layout(), free(offsets); }
static void check_offsets(void) { for (int i = 0; i < doubles; i++) expect(in[i], value(previous_rank(), offsets[i])); }

static int irregular(void) { shift(out, 1, layout); return 1; }

static int passing_type(void) {
    MPI_Datatype type;
    MPI_Type_create_indexed_block(doubles, 1, offsets, MPI_DOUBLE, &type), MPI_Type_commit(&type);
    shift(out, 1, type);
    MPI_Type_free(&type);
    return 1;
}

static int pack_each(void) {
    int position = 0;
    for (int i = 0; i < doubles; i++) MPI_Pack(out + i, 1, MPI_DOUBLE, in, n, &position, WORLD);
    return doubles;
}
static void check_own(void) { expect_block(in, rank, 0, doubles); }

/* ---- Other reductions. ---- */

static int in_place(void) {
    MPI_Allreduce(MPI_IN_PLACE, memcpy(in, out, n), doubles, MPI_DOUBLE, MPI_SUM, WORLD);
    return 1;
}

static MPI_Op operation;
static void add(void *from, void *to, int *count, MPI_Datatype *type) {
    for (int i = 0; i < *count; i++) ((double *)to)[i] += ((double *)from)[i];
}
static void open_operation(void) { MPI_Op_create(add, 1, &operation); }
static int user_sum(void) { MPI_Allreduce(out, in, doubles, MPI_DOUBLE, operation, WORLD); return 1; }
static void close_operation(void) { MPI_Op_free(&operation); }

/* Of each pair of doubles, the first is a value and the second holds its index. */
static int maxloc(void) { MPI_Allreduce(out, in, (doubles + 1) / 2, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD); return 1; }
static void check_maxloc(void) {
    for (int i = 0; i < doubles; i += 2) {
        double most = 0;
        for (int r = 0; r < ranks; r++) most = value(r, i) > most ? value(r, i) : most;
        expect(in[i], most);
    }
}

/* The barriers keep the first rank from running ahead. */
static int scan(void) { MPI_Scan(out, in, doubles, MPI_DOUBLE, MPI_SUM, WORLD); return barrier(); }
static int exscan(void) { MPI_Exscan(out, in, doubles, MPI_DOUBLE, MPI_SUM, WORLD); return barrier(); }

static void expect_sum_below(int end) {
    for (int i = 0; i < doubles && end > 0; i++) {
        double sum = 0;
        for (int r = 0; r < end; r++) sum += value(r, i);
        expect(in[i], sum);
    }
}
static void check_scan(void) { expect_sum_below(rank + 1); }
static void check_exscan(void) { expect_sum_below(rank); }

/* ---- Communicators and windows that serve a few calls. ---- */

static int passing_grid(void) {
    MPI_Comm grid;
    MPI_Cart_create(WORLD, 1, &ranks, (int[]){1}, 0, &grid);
    return use_and_free(grid);
}

static int passing_group(void) {
    MPI_Group all, some;
    MPI_Comm comm;
    MPI_Comm_group(WORLD, &all), MPI_Group_range_incl(all, 1, (int[][3]){{ranks - 1, 0, -1}}, &some);
    MPI_Comm_create_group(WORLD, some, 0, &comm);
    MPI_Group_free(&all), MPI_Group_free(&some);
    return use_and_free(comm);
}

static int passing_copy(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    for (int call = 0; call < 30; call++) MPI_Allreduce(out, in, doubles, MPI_DOUBLE, MPI_SUM, comm);
    return use_and_free(comm);
}

static int passing_window(void) {
    MPI_Win_create(in, n, 8, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window), fence(), MPI_Win_free(&window);
    return 1;
}

static int passing_allocation(void) {
    double *base;
    MPI_Win_allocate(n, 8, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_fence(0, window), fence(), memcpy(in, base, n), MPI_Win_free(&window);
    return 1;
}

/* ---- Other epochs, on the program's own memory. ---- */

static MPI_Group partner;
static void open_epochs(void) {
    MPI_Group all;
    MPI_Comm_group(WORLD, &all), MPI_Group_incl(all, 1, &peer, &partner), MPI_Group_free(&all);
    MPI_Win_create(out, n, 8, MPI_INFO_NULL, WORLD, &window);
}
static void close_epochs(void) { MPI_Win_free(&window), MPI_Group_free(&partner); }

static int posted_get(void) {
    MPI_Win_post(partner, 0, window), MPI_Win_start(partner, 0, window);
    MPI_Get(in, n, MPI_BYTE, peer, 0, n, MPI_BYTE, window);
    MPI_Win_complete(window), MPI_Win_wait(window);
    return 1;
}

static int locked_get(void) {
    MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, window);
    MPI_Get(in, n, MPI_BYTE, peer, 0, n, MPI_BYTE, window);
    MPI_Win_unlock(peer, window);
    return 1;
}

static void open_strided(void) {
    open_vector(), MPI_Win_create(in, 2 * n, 8, MPI_INFO_NULL, WORLD, &window), MPI_Win_lock_all(0, window);
}
static void close_strided(void) { close_locked(), close_layout(); }
static void check_strided(void) {
    MPI_Barrier(WORLD), MPI_Win_sync(window);
    for (int i = 0; i < 2 * doubles; i++) expect(in[i], i % 2 ? -1 : value(peer, i / 2) - 1);
}

static int strided_add(void) {
    MPI_Accumulate(out, doubles, MPI_DOUBLE, peer, 0, 1, layout, MPI_SUM, window), MPI_Win_flush(peer, window);
    return 1;
}

/* ---- What a library asks at the start of each of its own calls. ---- */

static int key;
static void open_key(void) {
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, &key);
}
static void close_key(void) { MPI_Comm_delete_attr(WORLD, key), MPI_Comm_free_keyval(&key); }

static int questions(void) {
    int is_started, found, me, size, bytes, likeness, *attribute;
    MPI_Initialized(&is_started), MPI_Comm_get_attr(WORLD, key, &attribute, &found);
    MPI_Comm_rank(WORLD, &me), MPI_Comm_size(WORLD, &size), MPI_Type_size(MPI_DOUBLE, &bytes);
    MPI_Comm_compare(WORLD, WORLD, &likeness), sink = MPI_Wtime();
    expect(is_started && found && attribute == &key && me == rank && size == ranks && bytes == 8 && likeness == MPI_IDENT, 1);
    return 1;
}

#define EVERYDAY_ROWS \
    {"synchronous", synchronous, check_halo}, \
    {"buffered", buffered, check_halo, open_buffered, close_buffered}, \
    {"standing", standing, check_halo, open_standing, close_standing}, \
    {"replace", replace, check_halo}, \
    {"matched", matched, check_halo}, \
    {"late", late, check_halo}, \
    {"consensus", consensus, check_halo}, \
    {"alone", alone, check_own}, \
    {"passing_buffer", passing_buffer, check_halo}, \
    {"irregular", irregular, check_offsets, open_offsets, close_offsets}, \
    {"passing_type", passing_type, check_offsets, open_offsets, close_offsets}, \
    {"pack_each", pack_each, check_own}, \
    {"in_place", in_place, check_sum}, \
    {"user_sum", user_sum, check_sum, open_operation, close_operation}, \
    {"maxloc", maxloc, check_maxloc}, \
    {"scan", scan, check_scan}, \
    {"exscan", exscan, check_exscan}, \
    {"passing_grid", passing_grid, check_sum}, \
    {"passing_group", passing_group, check_sum}, \
    {"passing_copy", passing_copy, check_sum}, \
    {"passing_window", passing_window, check_peer}, \
    {"passing_allocation", passing_allocation, check_peer}, \
    {"posted_get", posted_get, check_peer, open_epochs, close_epochs}, \
    {"locked_get", locked_get, check_peer, open_epochs, close_epochs}, \
    {"strided_add", strided_add, check_strided, open_strided, close_strided}, \
    {"questions", questions, NULL, open_key, close_key},
