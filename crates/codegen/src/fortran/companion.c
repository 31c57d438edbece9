/* The part of a Fortran library that does not follow from spec/. */
#include <stdint.h>
#include <string.h>

#define ALIAS(name, target) extern __typeof(target) name __attribute__((alias(#target)));
/* A common block or a module's variable. A program's own copy takes its place. */
#define BLOCK(name, bytes) char name[bytes] __attribute__((aligned(64)));

/* As in crates/capi/src/fortran/mod.rs. */
enum { LARGE = 1, F08 = 2, DESCRIPTORS = 4 | F08, LARGE_F08 = LARGE | F08, LARGE_DESCRIPTORS = LARGE | DESCRIPTORS };
enum {
    BOTTOM, IN_PLACE, BUFFER_AUTOMATIC, STATUS_IGNORE, STATUSES_IGNORE, ERRCODES_IGNORE, ARGV_NULL, ARGVS_NULL,
    UNWEIGHTED, WEIGHTS_EMPTY, CONVERSION_FN_NULL, SENTINELS
};

extern char mpi_conversion_fn_null_symbol[] __asm__("mpi_conversion_fn_null_");

/* Each sentinel has two addresses: the one in mpif.h and `use mpi`, and the one in mpi_f08. */
#ifdef ABI_MPICH
#define LINK(name) __mpi_f08_link_constants_MOD_mpi_##name
BLOCK(mpipriv1_, 28) BLOCK(mpipriv2_, 24) BLOCK(mpiprivc_, 2) BLOCK(mpifcmb5_, 4) BLOCK(mpifcmb9_, 4) BLOCK(mpifcmba_, 4)
BLOCK(MPIR_F08_MPI_BOTTOM, 4) BLOCK(MPIR_F08_MPI_IN_PLACE, 4) BLOCK(LINK(buffer_automatic), 4)
BLOCK(MPIR_F08_MPI_STATUS_IGNORE_OBJ, 20) BLOCK(MPIR_F08_MPI_STATUSES_IGNORE_OBJ, 20) BLOCK(LINK(errcodes_ignore), 4)
BLOCK(LINK(argv_null), 1) BLOCK(LINK(argvs_null), 1) BLOCK(LINK(unweighted), 4) BLOCK(LINK(weights_empty), 4)

static void *const sentinels[SENTINELS][2] = {
    [BOTTOM] = {mpipriv1_, MPIR_F08_MPI_BOTTOM},
    [IN_PLACE] = {mpipriv1_ + 4, MPIR_F08_MPI_IN_PLACE},
    [BUFFER_AUTOMATIC] = {mpifcmba_, LINK(buffer_automatic)},
    [STATUS_IGNORE] = {mpipriv1_ + 8, MPIR_F08_MPI_STATUS_IGNORE_OBJ},
    [STATUSES_IGNORE] = {mpipriv2_, MPIR_F08_MPI_STATUSES_IGNORE_OBJ},
    [ERRCODES_IGNORE] = {mpipriv2_ + 20, LINK(errcodes_ignore)},
    [ARGV_NULL] = {mpiprivc_ + 1, LINK(argv_null)},
    [ARGVS_NULL] = {mpiprivc_, LINK(argvs_null)},
    [UNWEIGHTED] = {mpifcmb5_, LINK(unweighted)},
    [WEIGHTS_EMPTY] = {mpifcmb9_, LINK(weights_empty)},
    [CONVERSION_FN_NULL] = {mpi_conversion_fn_null_symbol, mpi_conversion_fn_null_symbol},
};

/* These find the common blocks in MPICH, and some programs call them. */
void mpirinitf_(void) {}
void mpirinitc_(void) {}
#else
#ifdef ABI_OPENMPI
/* Open MPI's ABI has these in the main library. */
#define COMMON(name, bytes) extern char mpi_fortran_##name##_[];
#else
#define COMMON(name, bytes) BLOCK(mpi_fortran_##name##_, bytes)
#endif
COMMON(bottom, 4) COMMON(in_place, 4) COMMON(status_ignore, 32) COMMON(statuses_ignore, 32) COMMON(errcodes_ignore, 4)
COMMON(argv_null, 1) COMMON(argvs_null, 1) COMMON(unweighted, 4) COMMON(weights_empty, 4)
BLOCK(mpi_fortran_buffer_automatic_, 4)

#define BOTH(name) {mpi_fortran_##name##_, mpi_fortran_##name##_}
static void *const sentinels[SENTINELS][2] = {
    [BOTTOM] = BOTH(bottom),
    [IN_PLACE] = BOTH(in_place),
    [BUFFER_AUTOMATIC] = BOTH(buffer_automatic),
    [STATUS_IGNORE] = BOTH(status_ignore),
    [STATUSES_IGNORE] = BOTH(statuses_ignore),
    [ERRCODES_IGNORE] = BOTH(errcodes_ignore),
    [ARGV_NULL] = BOTH(argv_null),
    [ARGVS_NULL] = BOTH(argvs_null),
    [UNWEIGHTED] = BOTH(unweighted),
    [WEIGHTS_EMPTY] = BOTH(weights_empty),
    [CONVERSION_FN_NULL] = {mpi_conversion_fn_null_symbol, mpi_conversion_fn_null_symbol},
};
#endif

extern void *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE, *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;

__attribute__((constructor)) static void tell_c(void) {
    MPI_F_STATUS_IGNORE = sentinels[STATUS_IGNORE][0];
    MPI_F_STATUSES_IGNORE = sentinels[STATUSES_IGNORE][0];
    MPI_F08_STATUS_IGNORE = sentinels[STATUS_IGNORE][1];
    MPI_F08_STATUSES_IGNORE = sentinels[STATUSES_IGNORE][1];
}

int rampion_fortran(unsigned number, unsigned form, void **arguments, const void *sentinels);

/* `ierror` is optional in mpi_f08. */
__attribute__((noinline)) static void call(unsigned number, unsigned form, void **arguments, int *ierror) {
    int code = rampion_fortran(number, form, arguments, sentinels);
    if (ierror) *ierror = code;
}

double PMPI_Wtime(void);
double PMPI_Wtick(void);

static double wtime(void) { return PMPI_Wtime(); }
static double wtick(void) { return PMPI_Wtick(); }
static uintptr_t aint_add(uintptr_t *base, uintptr_t *disp) { return *base + *disp; }
static uintptr_t aint_diff(uintptr_t *addr1, uintptr_t *addr2) { return *addr1 - *addr2; }
static void pcontrol(void) {}
static void f_sync_reg(void) {}

static void copy_address(int *object, int *key, intptr_t *state, intptr_t *in, intptr_t *out, int *flag, int *ierror) {
    *out = *in, *flag = 1, *ierror = 0;
}

static void copy_integer(int *object, int *key, int *state, int *in, int *out, int *flag, int *ierror) {
    *out = *in, *flag = 1, *ierror = 0;
}

static void copy_nothing(int *object, int *key, void *state, void *in, void *out, int *flag, int *ierror) {
    *flag = 0, *ierror = 0;
}

static void delete_nothing(int *object, int *key, void *value, void *state, int *ierror) { *ierror = 0; }

/* Never called: its address is a sentinel. */
static void convert_nothing(void) {}

static int equal(int *a, int *b) { return *a == *b; }
static int unequal(int *a, int *b) { return *a != *b; }

#define SIZE_OF(bytes) \
    static void size_of_##bytes(void *x, int *size, int *ierror) { *size = bytes; if (ierror) *ierror = 0; }
SIZE_OF(1) SIZE_OF(2) SIZE_OF(4) SIZE_OF(8) SIZE_OF(16) SIZE_OF(32)

/* `x` is gfortran's array descriptor. */
static void size_of_element(size_t *x, int *size, int *ierror) { *size = x[2]; if (ierror) *ierror = 0; }

/* What gfortran expects of a module's derived type when a CLASS(*) variable holds one. */
struct type_table { int hash; size_t size; void *parent, *initial, *copy, *finalize, *deallocate; };
#define DERIVED_TYPE(module, type, hash, bytes) \
    char __##module##_MOD___def_init_##module##_##type[bytes]; \
    void __##module##_MOD___copy_##module##_##type(void *from, void *to) { memcpy(to, from, bytes); } \
    struct type_table __##module##_MOD___vtab_##module##_##type = \
        {hash, bytes, 0, __##module##_MOD___def_init_##module##_##type, __##module##_MOD___copy_##module##_##type};
