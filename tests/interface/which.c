/* Prints the version of the MPI library that it was linked with, or of the one that it is told to open. */
#include <dlfcn.h>
#include <stdio.h>

int MPI_Get_library_version(char *version, int *length);

int main(int argc, char **argv) {
    static char version[8192];
    int length;
#ifdef LINKED
    MPI_Get_library_version(version, &length);
#else
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    if (!library) return puts(dlerror()), 1;
    ((int (*)(char *, int *))dlsym(library, "MPI_Get_library_version"))(version, &length);
#endif
    return puts(version) < 0;
}
