/* What the C interface itself does: handles, error codes, callbacks and conversions to Fortran. */
#include "cases.h"

static int says(int code, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    DURING("%.150s", text);
    return length == (int)strlen(text) && strstr(text, words);
}

CASE(bad_handles_are_errors, 1) {
    return_errors();
    MPI_Comm comm, stale, reused, garbage;
    MPI_Comm_dup(WORLD, &comm);
    stale = comm;
    MPI_Comm_free(&comm);
    EXPECT(comm == MPI_COMM_NULL, 1);
    MPI_Comm_dup(WORLD, &reused);
    EXPECT(error_class(MPI_Barrier(stale)), MPI_ERR_COMM);
    EXPECT(says(MPI_Barrier(stale), "has been freed"), 1);
    EXPECT(error_class(MPI_Comm_free(&stale)), MPI_ERR_COMM);
    EXPECT(says(MPI_Barrier(MPI_COMM_NULL), "MPI_Barrier: comm is MPI_COMM_NULL"), 1);
    for (int seed = 0; seed < 2000; seed++) {
        uint64_t noise = bits(seed, 0);
        MPI_Datatype type;
        MPI_Request request;
        memcpy(&garbage, &noise, sizeof garbage), memcpy(&type, &noise, sizeof type);
        memcpy(&request, &noise, sizeof request);
        EXPECT(error_class(MPI_Barrier(garbage)), MPI_ERR_COMM);
        EXPECT(error_class(MPI_Send(&seed, 1, type, MPI_PROC_NULL, 0, WORLD)), MPI_ERR_TYPE);
        EXPECT(error_class(MPI_Wait(&request, MPI_STATUS_IGNORE)), MPI_ERR_REQUEST);
    }

    MPI_Group group;
    MPI_Comm_group(WORLD, &group);
    EXPECT(error_class(MPI_Barrier(MPI_Comm_f2c(MPI_Group_c2f(group)))), MPI_ERR_COMM);
    comm = WORLD;
    EXPECT(error_class(MPI_Comm_free(&comm)), MPI_ERR_COMM);
    EXPECT(MPI_Barrier(WORLD), MPI_SUCCESS);
}

CASE(errors_name_the_argument, 1) {
    return_errors();
    int count = MPI_Send(&rank, -7, MPI_INT, 0, 0, WORLD), pointer = MPI_Comm_rank(WORLD, NULL);
    int in_place = MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD);
    EXPECT(error_class(count), MPI_ERR_COUNT);
    EXPECT(says(count, "MPI_Send: count is -7"), 1);
    EXPECT(error_class(pointer), MPI_ERR_ARG);
    EXPECT(says(pointer, "MPI_Comm_rank: rank is a null pointer"), 1);
    EXPECT(error_class(in_place), MPI_ERR_BUFFER);
    EXPECT(says(MPI_ERR_TOPOLOGY, "MPI_ERR_TOPOLOGY"), 1);
    EXPECT(error_class(MPI_SUCCESS), MPI_SUCCESS);
}

static MPI_Comm raised_on;
static int raised_class;

static void remember(MPI_Comm *comm, int *code, ...) {
    raised_on = *comm;
    MPI_Error_class(*code, &raised_class); /* a handler may call MPI */
}

CASE(the_right_handler_hears, 1) {
    MPI_Errhandler handler, same;
    MPI_Comm comm;
    MPI_Comm_create_errhandler(remember, &handler);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Comm_get_errhandler(comm, &same);
    EXPECT(same == handler, 1);
    MPI_Errhandler_free(&same), MPI_Errhandler_free(&handler);
    EXPECT(error_class(MPI_Send(&rank, 1, MPI_INT, 5, 0, comm)), MPI_ERR_RANK);
    EXPECT(raised_on == comm && raised_class == MPI_ERR_RANK, 1);

    int class, code;
    MPI_Add_error_class(&class), MPI_Add_error_code(class, &code), MPI_Add_error_string(code, "out of cheese");
    EXPECT(class > MPI_ERR_LASTCODE && says(code, "out of cheese"), 1);
    EXPECT(MPI_Comm_call_errhandler(comm, code), MPI_SUCCESS);
    EXPECT(raised_class, class);
}

CASE(many_live_handles, 1) {
    enum { REQUESTS = 1000000, COMMS = 100000 };
    MPI_Request *requests = blank(REQUESTS, sizeof *requests);
    MPI_Comm *comms = blank(COMMS, sizeof *comms);
    for (int i = 0; i < COMMS; i++) MPI_Comm_dup(MPI_COMM_SELF, &comms[i]);
    for (int i = 0; i < REQUESTS; i++) MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comms[i % COMMS], &requests[i]);
    MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < REQUESTS; i++) EXPECT(requests[i] == MPI_REQUEST_NULL, 1);
    for (int i = 0; i < COMMS; i++) MPI_Comm_free(&comms[i]);
}

CASE(fortran_forms_come_back, 1) {
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Datatype types[] = {MPI_DATATYPE_NULL, MPI_CHAR, MPI_DOUBLE, MPI_DOUBLE_INT, MPI_2INT, pair};
    for (int i = 0; i < LENGTH(types); i++) EXPECT(MPI_Type_f2c(MPI_Type_c2f(types[i])) == types[i], 1);
    EXPECT(MPI_Comm_f2c(MPI_Comm_c2f(WORLD)) == WORLD, 1);
    EXPECT(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL, 1);
#ifdef OPEN_MPI
    EXPECT(MPI_Comm_c2f(WORLD), 0);
#endif

    MPI_Status sent = {0}, back;
    MPI_Fint fortran[sizeof sent / sizeof(MPI_Fint)];
    MPI_Count huge = (5LL << 32) + 0x80000003LL, count;
    int cancelled;
    sent.MPI_TAG = 9;
    MPI_Status_set_elements_x(&sent, MPI_BYTE, huge), MPI_Status_set_cancelled(&sent, 1);
    MPI_Status_c2f(&sent, fortran), MPI_Status_f2c(fortran, &back);
    MPI_Get_elements_x(&back, MPI_BYTE, &count), MPI_Test_cancelled(&back, &cancelled);
    EXPECT(count, huge);
    EXPECT(cancelled && back.MPI_TAG == 9, 1);
    EXPECT(count_of(&back, MPI_BYTE), MPI_UNDEFINED);
}

static int deletions;

static int add_state(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag) {
    EXPECT(comm == WORLD && key == *(int *)state, 1);
    return *(char **)out = (char *)in + 1, *flag = 1, MPI_SUCCESS;
}

static int count_deletion(MPI_Comm comm, int key, void *value, void *state) {
    int size;
    (void)key, (void)value, (void)state;
    return deletions++, MPI_Comm_size(comm, &size);
}

CASE(attribute_callbacks, 1) {
    int own, copied, dropped, found;
    char text[] = "ab", *got;
    MPI_Comm_create_keyval(add_state, count_deletion, &own, &own);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &copied, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &dropped, NULL);
    EACH(key, own, copied, dropped) MPI_Comm_set_attr(WORLD, key, text);
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_get_attr(comm, own, &got, &found), EXPECT(found && got == text + 1, 1);
    MPI_Comm_get_attr(comm, copied, &got, &found), EXPECT(found && got == text, 1);
    MPI_Comm_get_attr(comm, dropped, &got, &found), EXPECT(found, 0);
    MPI_Comm_free(&comm);
    EXPECT(deletions, 1);
    MPI_Comm_free_keyval(&copied), EXPECT(copied, MPI_KEYVAL_INVALID);
}

static MPI_Datatype reduced_type;

static void add_pairs(void *in, void *inout, int *length, MPI_Datatype *type) {
    EXPECT(*type == reduced_type, 1);
    for (int i = 0; i < 2 * *length; i++) ((int *)inout)[i] += ((int *)in)[i];
}

CASE(user_op_sees_its_datatype, 1) {
    int in[] = {1, 2, 3, 4}, inout[] = {10, 20, 30, 40};
    MPI_Op op;
    MPI_Type_contiguous(2, MPI_INT, &reduced_type), MPI_Type_commit(&reduced_type);
    MPI_Op_create(add_pairs, 1, &op);
    MPI_Reduce_local(in, inout, 2, reduced_type, op);
    EXPECT(inout[0] == 11 && inout[3] == 44, 1);
}

BARE_CASE(tools_start_without_mpi, 0) {
    int provided, number;
    EXPECT(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    EXPECT(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided), MPI_SUCCESS);
    EXPECT(MPI_T_pvar_get_index("no such variable", MPI_T_PVAR_CLASS_COUNTER, &number), MPI_T_ERR_INVALID_NAME);
    EXPECT(MPI_T_finalize(), MPI_SUCCESS);
    EXPECT(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
}

#if MPI_VERSION >= 5
BARE_CASE(abi_describes_itself, 0) {
    int major, minor, length = 8, found, yes = -1, no = -1;
    char size[8];
    MPI_Info info;
    MPI_Abi_get_version(&major, &minor);
#ifdef MPI_ABI_VERSION
    EXPECT(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION, 1);
#else
    EXPECT(major == -1 && minor == -1, 1);
#endif
    MPI_Abi_get_info(&info), MPI_Info_get_string(info, "mpi_count_size", &length, size, &found);
    EXPECT(found && atoi(size) == sizeof(MPI_Count), 1);
    MPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &found);
    EXPECT(found && yes == 1 && no == 0, 1);
}
#endif

/* A program must get no version, error class or combiner that its own header lacks. */
CASE(answers_fit_the_header, 1) {
    int major, minor;
    MPI_Get_version(&major, &minor);
#ifdef OPEN_MPI
    return_errors();
    EXPECT(major == 4 && minor == 0, 1);
    REFUSED(MPI_Comm_set_errhandler(WORLD, MPI_ERRHANDLER_NULL), MPI_ERR_ARG);

    /* Weak, because the program is linked against Open MPI, which has neither. */
    __attribute__((weak)) int MPI_Type_get_value_index(MPI_Datatype, MPI_Datatype, MPI_Datatype *);
    __attribute__((weak)) int MPI_Abi_get_fortran_info(MPI_Info *);
    MPI_Datatype pair;
    MUST(MPI_Type_get_value_index(MPI_FLOAT, MPI_INT, &pair)), EXPECT(pair == MPI_FLOAT_INT, 1);
    MUST(MPI_Type_get_value_index(MPI_FLOAT, MPI_LONG, &pair)), EXPECT(pair == MPI_DATATYPE_NULL, 1);

    MPI_Info info;
    char answer[8];
    int found;
    MUST(MPI_Abi_get_fortran_info(&info)), MUST(MPI_Info_get(info, "mpi_logical16_supported", 7, answer, &found));
    EXPECT(found && !strcmp(answer, "false"), 1);
#else
    EXPECT(major == 5 && minor == 0, 1);
#endif
}

#ifdef OPEN_MPI /* as in its mpi-ext.h */
extern struct ompi_predefined_datatype_t ompi_mpi_short_float;
#define MPIX_C_FLOAT16 ((MPI_Datatype)&ompi_mpi_short_float)
#endif
#ifdef MPIX_C_FLOAT16
CASE(half_precision_sums, 2) {
    uint16_t one = 0x3c00, two = 0x4000, sum;
    MPI_Allreduce(&one, &sum, 1, MPIX_C_FLOAT16, MPI_SUM, WORLD);
    EXPECT(sum, two);
}
#endif
