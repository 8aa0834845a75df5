//! Buffers on a GPU, with a stand-in for CUDA's driver.

use rankwire_tests::{Job, compile_c, run};

/// Of four pages, the first two are the device's and cannot be touched. Then come a managed and a pinned one.
const DRIVER: &str = r#"
#include <sys/mman.h>
static char *pages;
char *allocate(void) {
    pages = mmap(0, 4 << 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + (2 << 16), 2 << 16, PROT_READ | PROT_WRITE);
    return pages;
}
int cuPointerGetAttributes(unsigned count, int *names, unsigned **answers, char *address) {
    unsigned long page = (unsigned long)(address - pages) >> 16;
    for (unsigned i = 0; i < count; i++) *answers[i] = names[i] == 8 ? page == 2 : page < 3 ? 2 : page == 3;
    return 0;
}"#;

const PROGRAM: &str = r#"
#include <assert.h>
#include <dlfcn.h>
#include <mpi.h>
#include <string.h>
int main(int argc, char **argv) {
    if (!strcmp(argv[2], "early")) dlopen(argv[1], RTLD_NOW);
    MPI_Init(0, 0);
    char *device = ((char *(*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "allocate"))(), host[32];
    int len = sizeof host, found, class;
    MPI_Info_get_string(MPI_INFO_ENV, "mpi_memory_alloc_kinds", &len, host, &found);
    assert(found && !strcmp(host, "mpi,system"));
    MPI_Allreduce(device + (2 << 16), device + (3 << 16), 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Bcast(device, 0, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Allreduce(host, device, 4, MPI_INT, MPI_SUM, MPI_COMM_SELF), &class);
    assert(class == MPI_ERR_BUFFER);
    MPI_Send(device, 4, MPI_INT, 0, 0, MPI_COMM_WORLD);
}"#;

#[test]
fn a_buffer_on_a_gpu_is_an_error_or_explains_the_crash() {
    let folder = tempfile::tempdir().unwrap();
    let (driver, program) = (folder.path().join("libcuda.so.1"), compile_c(PROGRAM));
    Job::new("cc").args(["-shared", "-fPIC", "-xc", "-", "-o"]).arg(&driver).input(DRIVER).succeeds();
    let job = |loaded| run("-n 1").arg(&program).arg(&driver).arg(loaded);
    job("early").fails().says("MPI_Send").says("is in a GPU's memory");
    job("late").exits_with(139).says("may be a GPU's");
}
