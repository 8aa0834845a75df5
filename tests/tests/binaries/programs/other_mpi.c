/* Stands in for the library of another MPI, which speaks PMI-1 as MPICH does. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int MPI_Init(int *argc, char ***argv) {
    char reply[256];
    FILE *pmi = fdopen(atoi(getenv("PMI_FD")), "r");
    dprintf(fileno(pmi), "cmd=get_maxes\n");
    return !fgets(reply, sizeof reply, pmi);
}

int MPI_Comm_size(long comm, int *size) { return *size = 1, 0; }
int MPI_Get_library_version(char *text, int *len) { return *len = strlen(strcpy(text, "other")), 0; }
int MPI_Finalize(void) { return 0; }
