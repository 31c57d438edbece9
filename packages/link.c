/* Stands for a symbolic link to the `rampion` beside it, because a wheel holds no links. A shell script would be
 * slower, and would drop variables such as the exported function `module`. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char SELF[] = "/proc/self/exe", PROGRAM[] = "rampion";

int main(int argc, char **argv) {
    (void)argc;
    static char path[PATH_MAX + sizeof PROGRAM];
    if (readlink(SELF, path, PATH_MAX) < 0) {
        perror(SELF);
        return 127;
    }
    strcpy(strrchr(path, '/') + 1, PROGRAM);
    execv(path, argv);
    perror(path);
    return 127;
}
