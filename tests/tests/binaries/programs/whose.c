/* Prints the first word of its library's version, and the size of the world. WORLD is the handle in its ABI. */
#include <stdio.h>
#include <string.h>

int MPI_Init(int *, char ***), MPI_Comm_size(long, int *), MPI_Get_library_version(char *, int *), MPI_Finalize(void);

int main(void) {
    char version[8192];
    int len, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_size(WORLD, &size);
    MPI_Get_library_version(version, &len);
    printf("%s %d\n", strtok(version, " "), size);
    return MPI_Finalize();
}
