/* A libfabric.so.1 that offers the real library's tcp provider under other names, with the habits of the
 * providers that have those names. A process opens one domain and one endpoint.
 *
 * MOCK_PROVIDERS lists NAME@DOMAIN, and MOCK_FAULT names a fault. REAL is the path of the real library. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FROM_REAL(name) ((typeof(name) *)dlsym(dlopen(REAL, RTLD_NOW), #name))
/* Gives an object a table that can be changed, and keeps the provider's as `real`. */
#define COPY_TABLE(table, real) \
    do { \
        static typeof(*(table)) copy; \
        copy = *(real = (table)), (table) = &copy; \
    } while (0)

static struct fi_info *tcp;
static char provider[32];
static int bound;
static struct fi_ops *ep_fid, *cq_fid;
static struct fi_ops_fabric *fabric_ops;
static struct fi_ops_domain *domain_ops;
static struct fi_ops_mr *mr_ops;
static struct fi_ops_msg *msg_ops;
static struct fi_ops_rma *rma_ops;

static int is_set(const char *name, const char *value) { return getenv(name) && !strcmp(getenv(name), value); }

struct fi_info *fi_dupinfo(const struct fi_info *info) { return FROM_REAL(fi_dupinfo)(info); }
void fi_freeinfo(struct fi_info *info) { FROM_REAL(fi_freeinfo)(info); }
const char *fi_strerror(int number) { return FROM_REAL(fi_strerror)(number); }

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
               struct fi_info **list) {
    if (flags & FI_PROV_ATTR_ONLY) return FROM_REAL(fi_getinfo)(version, node, service, flags, hints, list);
    if (!tcp) {
        struct fi_info *wish = fi_dupinfo(hints);
        wish->fabric_attr->prov_name = "tcp", wish->domain_attr->name = "eth0", wish->addr_format = FI_SOCKADDR_IN;
        if (FROM_REAL(fi_getinfo)(version, node, service, flags, wish, &tcp)) abort();
    }
    struct fi_info **end = list;
    char *names = strdup(getenv("MOCK_PROVIDERS"));
    for (*list = NULL; names;) {
        char *name = strsep(&names, "@"), *domain = strsep(&names, ",");
        int binds = !strcmp(name, "cxi");
        if (binds && hints && !(hints->domain_attr->mr_mode & FI_MR_ENDPOINT)) continue;
        struct fi_info *info = *end = fi_dupinfo(tcp);
        info->fabric_attr->prov_name = strdup(name), info->domain_attr->name = strdup(domain);
        info->addr_format = FI_FORMAT_UNSPEC;
        if (binds) info->domain_attr->mr_mode |= FI_MR_ENDPOINT | FI_MR_PROV_KEY;
        end = &info->next;
    }
    return *list ? 0 : -FI_ENODATA;
}

/* cxi: a region has no key until it is bound and enabled, and keeps its endpoint from closing. */
struct region {
    struct fid_mr face, *real;
    int is_bound;
};

static int bind_region(struct fid *fid, struct fid *to, uint64_t flags) {
    if (to->fclass != FI_CLASS_EP) return -FI_EINVAL;
    return bound++, ((struct region *)fid)->is_bound = 1, 0;
}

static int enable_region(struct fid *fid, int command, void *argument) {
    struct region *region = (struct region *)fid;
    if (command != FI_ENABLE || !region->is_bound) return -FI_EINVAL;
    return region->face.key = region->real->key, 0;
}

static int close_region(struct fid *fid) {
    struct region *region = (struct region *)fid;
    return bound -= region->is_bound, fi_close(&region->real->fid);
}

static int register_region(struct fid *domain, const void *start, size_t len, uint64_t access, uint64_t offset,
                           uint64_t key, uint64_t flags, struct fid_mr **out, void *context) {
    static struct fi_ops ops = {sizeof ops, close_region, bind_region, enable_region};
    struct region *region = calloc(1, sizeof *region);
    region->face.fid.ops = &ops, region->face.key = FI_KEY_NOTAVAIL, *out = &region->face;
    return mr_ops->reg(domain, start, len, access, offset, key, flags, &region->real, context);
}

static int close_endpoint(struct fid *fid) {
    if (bound) abort();
    return ep_fid->close(fid);
}

static ssize_t check_read(struct fid_ep *ep, void *into, size_t len, void *descriptor, fi_addr_t from,
                          uint64_t address, uint64_t key, void *context) {
    if (key == FI_KEY_NOTAVAIL) abort();
    puts("mock: a remote read"), fflush(stdout);
    return is_set("MOCK_FAULT", "stuck") ? 0 : rma_ops->read(ep, into, len, descriptor, from, address, key, context);
}

/* A fabric that carries nothing from rank 1. */
static ssize_t lose_send(struct fid_ep *ep, const void *from, size_t len, void *descriptor, fi_addr_t to, void *context) {
    return 0;
}
static ssize_t lose_inject(struct fid_ep *ep, const void *from, size_t len, fi_addr_t to) { return 0; }

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out, void *context) {
    if (domain_ops->endpoint(domain, tcp, out, context)) abort();
    struct fid_ep *ep = *out;
    COPY_TABLE(ep->fid.ops, ep_fid);
    COPY_TABLE(ep->msg, msg_ops);
    COPY_TABLE(ep->rma, rma_ops);
    ep->fid.ops->close = close_endpoint, ep->rma->read = check_read;
    if (is_set("MOCK_FAULT", "mute") && is_set("RANKWIRE_RANK", "1")) ep->msg->send = lose_send, ep->msg->inject = lose_inject;
    return 0;
}

/* psm2: a queue has a descriptor, which no message signals. A rank that relied on it would sleep until a timer rang. */
static int give_descriptor(struct fid *fid, int command, void *argument) { return *(int *)argument = eventfd(0, 0), 0; }
static int refuse_sleep(struct fid_fabric *fabric, struct fid **fids, int count) { abort(); }

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **out, void *context) {
    if (domain_ops->cq_open(domain, attributes, out, context)) abort();
    COPY_TABLE((*out)->fid.ops, cq_fid);
    (*out)->fid.ops->control = give_descriptor;
    return 0;
}

/* opx: a domain needs a memory monitor that can start. */
static int has_monitor(void) {
    if (is_set("FI_MR_CACHE_MONITOR", "userfaultfd")) return syscall(SYS_userfaultfd, 0) >= 0;
    return !is_set("FI_MR_CACHE_MONITOR", "disabled");
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out, void *context) {
    if (is_set("MOCK_FAULT", provider) || (!strcmp(provider, "opx") && !has_monitor())) return -FI_ENOSYS;
    if (fabric_ops->domain(fabric, tcp, out, context)) abort();
    struct fid_domain *domain = *out;
    COPY_TABLE(domain->ops, domain_ops);
    COPY_TABLE(domain->mr, mr_ops);
    domain->ops->endpoint = open_endpoint;
    if (!strcmp(provider, "cxi")) domain->mr->reg = register_region;
    if (!strcmp(provider, "psm2")) domain->ops->cq_open = open_queue, fabric->ops->trywait = refuse_sleep;
    printf("mock: %s on %s, %s\n", provider, info->domain_attr->name, getenv("RDMAV_FORK_SAFE") ? "guarded" : "unguarded");
    return fflush(stdout);
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **out, void *context) {
    snprintf(provider, sizeof provider, "%s", attributes->prov_name);
    if (FROM_REAL(fi_fabric)(tcp->fabric_attr, out, context)) abort();
    COPY_TABLE((*out)->ops, fabric_ops);
    (*out)->ops->domain = open_domain;
    return 0;
}
