/* Jobs that meet, or fail to. The first argument names the part to play. */
#include <arpa/inet.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int rank;
static char port[MPI_MAX_PORT_NAME];

/* How many sockets of this host listen on every address. */
static int public_ports(void) {
    char line[256], address[64];
    int count = 0, state;
    for (int version = 0; version < 2; version++) {
        FILE *table = fopen(version ? "/proc/net/tcp6" : "/proc/net/tcp", "r");
        while (table && fgets(line, sizeof line, table))
            if (sscanf(line, "%*s %63[0-9A-F]:%*x %*s %x", address, &state) == 2)
                count += state == 10 && strspn(address, "0") == strlen(address);
    }
    return count;
}

/* The first of the low side prints every member's host. */
static void call_roll(MPI_Comm other, int high) {
    char name[MPI_MAX_PROCESSOR_NAME], names[16][16];
    int size, me, length;
    MPI_Comm all;
    MPI_Intercomm_merge(other, high, &all);
    MPI_Comm_size(all, &size), MPI_Comm_rank(all, &me), MPI_Get_processor_name(name, &length);
    MPI_Allgather(name, 16, MPI_CHAR, names, 16, MPI_CHAR, all);
    for (int i = 0; me == 0 && i < size; i++) printf("%s%c", names[i], i + 1 < size ? ' ' : '\n');
    fflush(stdout);
    MPI_Comm_free(&all), MPI_Comm_disconnect(&other);
}

static MPI_Info hint(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    if (value) MPI_Info_set(info, key, value);
    return info;
}

static void report(int code) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length), MPI_Error_class(code, &code);
    printf("%s %s\n", code == MPI_ERR_PORT ? "port" : code == MPI_ERR_NAME ? "name" : "other", text);
}

static void look_up(const char *service) {
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    while (rank == 0 && MPI_Lookup_name(service, MPI_INFO_NULL, port)) usleep(10000);
}

static int connected_socket(int listens) {
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_port = htons(7700), .sin_addr = {inet_addr("10.77.0.1")}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (listens) return bind(fd, (void *)&at, sizeof at) || listen(fd, 1) ? -1 : accept(fd, NULL, NULL);
    while (connect(fd, (void *)&at, sizeof at)) usleep(10000);
    return fd;
}

#define PART(name) else if (!strcmp(argv[1], name))

int main(int argc, char **argv) {
    MPI_Comm other;
    int before = public_ports();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_get_parent(&other);
    if (argc < 2) return 2;
    PART("spawn") { /* the children's part, and their hosts */
        MPI_Comm_spawn(argv[0], (char *[]){argv[2], NULL}, 2, hint("host", argv[3]), 0, WORLD, &other, MPI_ERRCODES_IGNORE);
        if (!strcmp(argv[2], "quiet") && public_ports() > before) puts("a public port is open");
        call_roll(other, 0);
    }
    PART("child") call_roll(other, 1);
    PART("quiet") call_roll(other, 1);
    PART("crash") rank ? raise(SIGKILL) : pause();
    PART("no-mpi") MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    PART("server") { /* how many clients */
        if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port), MPI_Publish_name("a/b c", MPI_INFO_NULL, port);
        for (int left = atoi(argv[2]); left > 0; left--) MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &other), call_roll(other, 0);
    }
    PART("client") { /* and then, if asked, it dies */
        look_up("a/b c");
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &other), call_roll(other, 1);
        if (argv[2]) usleep(300000), raise(SIGKILL);
    }
    PART("join") MPI_Comm_join(connected_socket(!argv[2]), &other), call_roll(other, !!argv[2]);
    PART("refusals") {
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        report(MPI_Lookup_name("a/b c", MPI_INFO_NULL, port));
        report(MPI_Comm_connect("node2:22", MPI_INFO_NULL, 0, WORLD, &other));
        MPI_Open_port(MPI_INFO_NULL, port);
        report(MPI_Comm_connect(port, hint("timeout", "0.1"), 0, WORLD, &other));
        MPI_Close_port(port);
        report(MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &other));
    }
    PART("name-port") MPI_Open_port(MPI_INFO_NULL, port), puts(port);
    PART("connect-to") MPI_Comm_connect(argv[2], MPI_INFO_NULL, 0, WORLD, &other);
    return MPI_Finalize();
}
