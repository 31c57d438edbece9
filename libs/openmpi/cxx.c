/* libmpi_cxx.so.40: what a C++ program imports merely for including the mpi.h of Open MPI 4 or older.
 * The C++ bindings themselves left the standard in MPI 3.0, and Rampion doesn't have them. */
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
