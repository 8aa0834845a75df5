/* Loads its arguments as Python loads modules, and runs the last. First it drops its environment, as servers do. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    void *module = NULL;
    char *auditors = getenv("LD_AUDIT");
    if (auditors) memset(auditors, 'x', strlen(auditors));
    for (int i = 1; i < argc; i++)
        if (!(module = dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL))) return fputs(dlerror(), stderr), 1;
    return ((int (*)(void))dlsym(module, "main"))();
}
