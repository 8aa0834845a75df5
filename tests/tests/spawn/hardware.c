/* Splits by the hardware. Rank r runs on the CPUs in argument r + 1, and prints the size of each of its parts. */
#define _GNU_SOURCE
#include "../mpi/programs/check.h"
#include <sched.h>

static MPI_Info info;

static int size_of(MPI_Comm comm) {
    int count = 0;
    if (comm != MPI_COMM_NULL) MPI_Comm_size(comm, &count);
    return count;
}

static int split(int kind, const char *key, const char *value) {
    MPI_Comm part;
    int place;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    MPI_Comm_split_type(WORLD, kind, -rank, info, &part);
    if (size_of(part) == size) MPI_Comm_rank(part, &place);
    if (size_of(part) == size) CHECK(place == size - 1 - rank);
    return size_of(part);
}

static char *value_of(const char *key) {
    static char value[64];
    int found;
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &found);
    return found ? value : "-";
}

int main(int argc, char **argv) {
    const char *TYPE = "mpi_hw_resource_type", *SET = "mpi_pset_name";
    char key[MPI_MAX_INFO_KEY];
    MPI_Info resources;
    cpu_set_t cpus;
    int count;
    start();
    CHECK(argc == size + 1);
    CPU_ZERO(&cpus);
    for (char *cpu = strtok(argv[rank + 1], ","); cpu; cpu = strtok(NULL, ",")) CPU_SET(atoi(cpu), &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);

    /* A rank has a part exactly where it is said to keep within a resource. */
    MPI_Get_hw_resource_info(&resources);
    MPI_Info_get_nkeys(resources, &count);
    CHECK(count > 0);
    EACH(i, count) {
        MPI_Info_get_nthkey(resources, i, key);
        int members = split(i % 2 ? MPI_COMM_TYPE_HW_GUIDED : MPI_COMM_TYPE_RESOURCE_GUIDED, TYPE, key);
        info = resources;
        CHECK(!strcmp(value_of(key), members ? "true" : "false"));
    }
    CHECK(split(MPI_COMM_TYPE_HW_GUIDED, TYPE, "mpi_shared_memory") == size);
    CHECK(split(MPI_COMM_TYPE_HW_GUIDED, TYPE, "teapot") == 0);
    CHECK(split(MPI_COMM_TYPE_RESOURCE_GUIDED, SET, "mpi://SELF") == 1);
    CHECK(split(rank ? MPI_COMM_TYPE_RESOURCE_GUIDED : MPI_UNDEFINED, SET, "mpi://WORLD") == (rank ? size - 1 : 0));

    int by_thread = split(MPI_COMM_TYPE_HW_GUIDED, TYPE, "hwthread"), unguided = split(MPI_COMM_TYPE_HW_UNGUIDED, "a", "b");
    CHECK(!strncmp(value_of(TYPE), unguided ? "hwloc://" : "-", unguided ? 8 : 1));
    printf("%d: %d %d\n", rank, by_thread, unguided);
    MPI_Finalize();
}
