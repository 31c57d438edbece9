/* Prints the version of the MPI library that it is told to open, or else of the one that it was linked with. */
#include <dlfcn.h>
#include <stdio.h>

int MPI_Get_library_version(char *version, int *length);

int main(int argc, char **argv) {
    static char version[8192];
    int length;
#ifdef LINKED
    MPI_Get_library_version(version, &length);
    if (argc == 1) return puts(version) < 0;
#endif
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    if (!library) return puts(dlerror()), 1;
    ((int (*)(char *, int *))dlsym(library, "MPI_Get_library_version"))(version, &length);
    return puts(version) < 0;
}
