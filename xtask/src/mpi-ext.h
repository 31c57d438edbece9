/* Programs include this header of Open MPI's to ask about GPU buffers. mpi.h declares the MPIX_Query functions. */
#ifndef RAMPION_MPI_EXT_H
#define RAMPION_MPI_EXT_H

#include <mpi.h>

#define MPIX_CUDA_AWARE_SUPPORT 0
#define MPIX_ROCM_AWARE_SUPPORT 0

#endif
