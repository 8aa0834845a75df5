/* Graph topologies, and distributed ones. */
#include "check.h"

static int kind_of(MPI_Comm comm) {
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

static int holds(const int *list, int count, int value) {
    EACH(i, count) if (list[i] == value) return 1;
    return 0;
}

/* A star around rank 0, which leaves the last rank out where there are several. */
static void star(void) {
    int nodes = size > 1 ? size - 1 : 1, index[64], edges[128], got_index[64], got[128], count, mapped, twin_nodes;
    MPI_Comm graph, twin;
    EACH(i, nodes) index[i] = nodes - 1 + i;
    EACH(i, nodes - 1) edges[i] = i + 1, edges[nodes - 1 + i] = 0;
    MPI_Graph_map(WORLD, nodes, index, edges, &mapped);
    MPI_Graph_create(WORLD, nodes, index, edges, 0, &graph);
    CHECK((mapped == MPI_UNDEFINED) == (rank >= nodes) && (graph == MPI_COMM_NULL) == (rank >= nodes));
    if (graph == MPI_COMM_NULL) return;
    MPI_Comm_dup(graph, &twin);
    MPI_Comm_free(&graph);
    MPI_Graphdims_get(twin, &twin_nodes, &count);
    CHECK(kind_of(twin) == MPI_GRAPH && twin_nodes == nodes && count == 2 * (nodes - 1));
    MPI_Graph_get(twin, 64, 128, got_index, got);
    CHECK(!memcmp(got_index, index, nodes * sizeof(int)) && !memcmp(got, edges, count * sizeof(int)));
    EACH(node, nodes) {
        MPI_Graph_neighbors_count(twin, node, &count);
        MPI_Graph_neighbors(twin, node, count, got);
        CHECK(count == (node == 0 ? nodes - 1 : 1));
        EACH(i, count) CHECK(got[i] == (node == 0 ? i + 1 : 0));
    }
    MPI_Comm_free(&twin);
}

static void empty_graph(void) {
    int nothing[1] = {0};
    MPI_Comm graph;
    MPI_Graph_create(WORLD, 0, nothing, nothing, 0, &graph);
    CHECK(graph == MPI_COMM_NULL && kind_of(WORLD) == MPI_UNDEFINED);
}

static void adjacent_keeps_the_order(void) {
    int sources[] = {left, rank, left}, destinations[] = {right, right, rank}, from[] = {1, 2, 3}, to[] = {1, 3, 2};
    int ins, outs, weighted, got[4][3];
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(WORLD, 3, sources, from, 3, destinations, to, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &ins, &outs, &weighted);
    CHECK(kind_of(graph) == MPI_DIST_GRAPH && ins == 3 && outs == 3 && weighted);
    MPI_Dist_graph_neighbors(graph, 3, got[0], got[1], 3, got[2], got[3]);
    EACH(i, 3) CHECK(got[0][i] == sources[i] && got[1][i] == from[i]);
    EACH(i, 3) CHECK(got[2][i] == destinations[i] && got[3][i] == to[i]);
    MPI_Comm_free(&graph);

    MPI_Dist_graph_create_adjacent(WORLD, 0, sources, MPI_WEIGHTS_EMPTY, 0, destinations, MPI_WEIGHTS_EMPTY,
                                   MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &ins, &outs, &weighted);
    CHECK(ins == 0 && outs == 0 && weighted);
    MPI_Comm_free(&graph);
}

/* Each rank names the edges from its right neighbour to all lower ranks, so it is seldom an end of its own edges. */
static void edges_find_their_ends(void) {
    int lower[64], weights[64], ins, outs, weighted, got[4][64];
    MPI_Comm graph;
    EACH(i, right) lower[i] = i, weights[i] = 100 * right + i;
    MPI_Dist_graph_create(WORLD, 1, &right, &right, lower, weights, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &ins, &outs, &weighted);
    CHECK(ins == size - 1 - rank && outs == rank && weighted);
    MPI_Dist_graph_neighbors(graph, ins, got[0], got[1], outs, got[2], got[3]);
    EACH(i, ins) CHECK(holds(got[0], ins, rank + 1 + i) && got[1][i] == 100 * got[0][i] + rank);
    EACH(i, outs) CHECK(holds(got[2], outs, i) && got[3][i] == 100 * rank + got[2][i]);
    MPI_Comm_free(&graph);

    int one = 1;
    MPI_Dist_graph_create(WORLD, 1, &rank, &one, &right, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &ins, &outs, &weighted);
    MPI_Dist_graph_neighbors(graph, 1, got[0], MPI_UNWEIGHTED, 1, got[2], MPI_UNWEIGHTED);
    CHECK(ins == 1 && outs == 1 && !weighted && got[0][0] == left && got[2][0] == right);
    MPI_Comm_free(&graph);
}

static void the_wrong_kind_is_an_error(void) {
    int count, index[] = {1}, outside[] = {size + 1};
    MPI_Comm plain, graph;
    MPI_Comm_dup(WORLD, &plain);
    MPI_Comm_set_errhandler(plain, MPI_ERRORS_RETURN);
    CHECK(class_of(MPI_Graphdims_get(plain, &count, &count)) == MPI_ERR_TOPOLOGY);
    CHECK(class_of(MPI_Dist_graph_neighbors_count(plain, &count, &count, &count)) == MPI_ERR_TOPOLOGY);
    CHECK(MPI_Graph_create(plain, 1, index, outside, 0, &graph) != MPI_SUCCESS);
    MPI_Comm_free(&plain);
}

MAIN(star, empty_graph, adjacent_keeps_the_order, edges_find_their_ends, the_wrong_kind_is_an_error)
