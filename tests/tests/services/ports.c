/* ports accept [ADDRESS] | ports connect PORT | ports errors. The last rank is the root. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static void talk(MPI_Comm inter, int serves) {
    int rank, size, others, sum, place;
    MPI_Comm_rank(inter, &rank);
    MPI_Comm_size(inter, &size);
    MPI_Comm_remote_size(inter, &others);
    static int sent[100000], got[100000];
    for (int other = 0; other < others; other++) {
        sent[99999] = 100 * rank + other;
        MPI_Sendrecv(sent, 100000, MPI_INT, other, 0, got, 100000, MPI_INT, other, 0, inter, MPI_STATUS_IGNORE);
        assert(got[99999] == 100 * other + rank);
    }

    /* The merged communicator keeps the connection. */
    MPI_Comm all;
    MPI_Intercomm_merge(inter, !serves, &all);
    MPI_Comm_disconnect(&inter);
    assert(inter == MPI_COMM_NULL);
    MPI_Comm_rank(all, &place);
    assert(place == (serves ? rank : others + rank));
    MPI_Allreduce(&place, &sum, 1, MPI_INT, MPI_SUM, all);
    assert(sum == (size + others) * (size + others - 1) / 2);
    MPI_Comm_disconnect(&all);
    if (rank == 0)
        printf("%d met %d\n", size, others);
}

static int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, root;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &root);
    root--;
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    if (!strcmp(argv[1], "accept")) {
        if (rank == root) {
            MPI_Info info;
            MPI_Info_create(&info);
            if (argc > 2)
                MPI_Info_set(info, "address", argv[2]);
            MPI_Open_port(info, port);
            MPI_Info_free(&info);
            printf("listening on %s\n", port);
            fflush(stdout);
        }
        for (int client = 0; client < 2; client++) {
            MPI_Comm_accept(rank == root ? port : NULL, MPI_INFO_NULL, root, MPI_COMM_WORLD, &inter);
            talk(inter, 1);
        }
        if (rank == root)
            MPI_Close_port(port);
    } else if (!strcmp(argv[1], "connect")) {
        MPI_Comm_connect(rank == root ? argv[2] : NULL, MPI_INFO_NULL, root, MPI_COMM_WORLD, &inter);
        talk(inter, 0);
    } else {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        assert(MPI_Open_port(MPI_INFO_NULL, port) == MPI_SUCCESS && MPI_Close_port(port) == MPI_SUCCESS);
        assert(class_of(MPI_Close_port(port)) == MPI_ERR_PORT);
        assert(class_of(MPI_Comm_accept(port, MPI_INFO_NULL, root, MPI_COMM_WORLD, &inter)) == MPI_ERR_PORT);
        assert(class_of(MPI_Comm_connect(port, MPI_INFO_NULL, root, MPI_COMM_WORLD, &inter)) == MPI_ERR_PORT);
        assert(class_of(MPI_Comm_connect("what", MPI_INFO_NULL, root, MPI_COMM_WORLD, &inter)) == MPI_ERR_PORT);
        assert(class_of(MPI_Comm_connect(port, MPI_INFO_NULL, -1, MPI_COMM_WORLD, &inter)) == MPI_ERR_ROOT);
        inter = MPI_COMM_WORLD;
        assert(class_of(MPI_Comm_disconnect(&inter)) == MPI_ERR_COMM);
    }
    return MPI_Finalize();
}
