/* libmpi_cxx.so.40, for C++ programs built with Open MPI 4 or older. The C++ bindings left the standard in MPI 3.0.
 * Most of them are inline in that mpi.h, so the program has them itself; here are the common ones that are not. */
#include <stdio.h>
#include <stdlib.h>

struct object { const void *methods; void *handle; };

extern char ompi_mpi_comm_null[];
int MPI_Type_free(void **datatype);
int MPI_Win_free(void **win);

/* MPI::Comm::Comm(), MPI::Datatype::Free() and MPI::Win::Free() */
void _ZN3MPI4CommC2Ev(struct object *comm) { comm->handle = ompi_mpi_comm_null; }
void _ZN3MPI8Datatype4FreeEv(struct object *datatype) { MPI_Type_free(&datatype->handle); }
void _ZN3MPI3Win4FreeEv(struct object *win) { MPI_Win_free(&win->handle); }

static void refuse(void) {
    fputs("rampion: the program uses MPI::Op::Init, of the C++ bindings that MPI 3.0 removed; use MPI_Op_create\n", stderr);
    exit(1);
}

void ompi_mpi_cxx_op_intercept(void) { refuse(); }
void ompi_op_set_cxx_callback(void) { refuse(); }

/* MPI::Init calls this. */
void _ZN3MPI20InitializeInterceptsEv(void) {}

void *const _ZN3MPI6BOTTOME = 0, *const _ZN3MPI8IN_PLACEE = (void *)1;

/* MPI::COMM_WORLD and its kin. The mangled names start with their lengths. Each class's table of methods is the
 * program's own, and an object points at its third word. */
#define PREDEFINED(class, name, handle) \
    extern void *_ZTVN3MPI##class##E[] __attribute__((weak)); \
    extern char ompi_##handle[]; \
    struct object _ZN3MPI##name##E = {_ZTVN3MPI##class##E + 2, ompi_##handle};

PREDEFINED(9Intracomm, 10COMM_WORLD, mpi_comm_world)
PREDEFINED(9Intracomm, 9COMM_SELF, mpi_comm_self)
PREDEFINED(9Comm_Null, 9COMM_NULL, mpi_comm_null)
PREDEFINED(5Group, 11GROUP_EMPTY, mpi_group_empty)
PREDEFINED(5Group, 10GROUP_NULL, mpi_group_null)
PREDEFINED(4Info, 9INFO_NULL, mpi_info_null)
PREDEFINED(7Request, 12REQUEST_NULL, request_null)
PREDEFINED(2Op, 3MAX, mpi_op_max)
PREDEFINED(2Op, 3MIN, mpi_op_min)
PREDEFINED(2Op, 3SUM, mpi_op_sum)
PREDEFINED(2Op, 4PROD, mpi_op_prod)
PREDEFINED(2Op, 6MAXLOC, mpi_op_maxloc)
PREDEFINED(2Op, 6MINLOC, mpi_op_minloc)
PREDEFINED(2Op, 4BAND, mpi_op_band)
PREDEFINED(2Op, 3BOR, mpi_op_bor)
PREDEFINED(2Op, 4BXOR, mpi_op_bxor)
PREDEFINED(2Op, 4LAND, mpi_op_land)
PREDEFINED(2Op, 3LOR, mpi_op_lor)
PREDEFINED(2Op, 4LXOR, mpi_op_lxor)
PREDEFINED(2Op, 7REPLACE, mpi_op_replace)
PREDEFINED(8Datatype, 4CHAR, mpi_char)
PREDEFINED(8Datatype, 5SHORT, mpi_short)
PREDEFINED(8Datatype, 3INT, mpi_int)
PREDEFINED(8Datatype, 4LONG, mpi_long)
PREDEFINED(8Datatype, 9LONG_LONG, mpi_long_long_int)
PREDEFINED(8Datatype, 13LONG_LONG_INT, mpi_long_long_int)
PREDEFINED(8Datatype, 11SIGNED_CHAR, mpi_signed_char)
PREDEFINED(8Datatype, 13UNSIGNED_CHAR, mpi_unsigned_char)
PREDEFINED(8Datatype, 14UNSIGNED_SHORT, mpi_unsigned_short)
PREDEFINED(8Datatype, 8UNSIGNED, mpi_unsigned)
PREDEFINED(8Datatype, 13UNSIGNED_LONG, mpi_unsigned_long)
PREDEFINED(8Datatype, 18UNSIGNED_LONG_LONG, mpi_unsigned_long_long)
PREDEFINED(8Datatype, 5FLOAT, mpi_float)
PREDEFINED(8Datatype, 6DOUBLE, mpi_double)
PREDEFINED(8Datatype, 11LONG_DOUBLE, mpi_long_double)
PREDEFINED(8Datatype, 4BYTE, mpi_byte)
PREDEFINED(8Datatype, 6PACKED, mpi_packed)
PREDEFINED(8Datatype, 5WCHAR, mpi_wchar)
PREDEFINED(8Datatype, 4BOOL, mpi_cxx_bool)
PREDEFINED(8Datatype, 7COMPLEX, mpi_cxx_cplex)
PREDEFINED(8Datatype, 14DOUBLE_COMPLEX, mpi_cxx_dblcplex)
PREDEFINED(8Datatype, 19LONG_DOUBLE_COMPLEX, mpi_cxx_ldblcplex)
PREDEFINED(8Datatype, 9FLOAT_INT, mpi_float_int)
PREDEFINED(8Datatype, 10DOUBLE_INT, mpi_double_int)
PREDEFINED(8Datatype, 8LONG_INT, mpi_long_int)
PREDEFINED(8Datatype, 6TWOINT, mpi_2int)
PREDEFINED(8Datatype, 9SHORT_INT, mpi_short_int)
PREDEFINED(8Datatype, 15LONG_DOUBLE_INT, mpi_longdbl_int)
PREDEFINED(8Datatype, 13DATATYPE_NULL, mpi_datatype_null)
