/* Virtual topologies. */
#include "cases.h"

static int kind_of(MPI_Comm comm) { int kind; return MPI_Topo_test(comm, &kind), kind; }

CASE(cartesian, 7) {
    MPI_Comm made = WORLD, grid, part;
    int dims[2] = {0, 0}, periods[2], coords[2], below, above, number;
    EXPECT(kind_of(WORLD), MPI_UNDEFINED);
    MPI_Dims_create(6, 2, dims), EXPECT(dims[0], 3), EXPECT(dims[1], 2);
    MPI_Cart_map(WORLD, 2, dims, (int[]){1, 0}, &number), EXPECT(number == MPI_UNDEFINED, rank == 6);
    return_errors();
    REFUSED(MPI_Dims_create(7, 2, (int[]){2, 0}), MPI_ERR_DIMS);
    REFUSED(MPI_Cart_create(WORLD, 1, (int[]){8}, (int[]){0}, 0, &made), MPI_ERR_ARG), EXPECT(made == MPI_COMM_NULL, 1);
    REFUSED(MPI_Cartdim_get(WORLD, &number), MPI_ERR_TOPOLOGY);
    MUST(MPI_Cart_create(WORLD, 0, NULL, NULL, 0, &made)), EXPECT(made == MPI_COMM_NULL, rank > 0);
    MUST(MPI_Cart_create(WORLD, 2, dims, (int[]){1, 0}, 0, &made)), EXPECT(made == MPI_COMM_NULL, rank == 6);
    if (rank == 6) return;

    MPI_Comm_dup(made, &grid), MPI_Comm_free(&made), EXPECT(kind_of(grid), MPI_CART);
    MPI_Cart_get(grid, 2, dims, periods, coords);
    EXPECT(dims[0], 3), EXPECT(periods[0], 1), EXPECT(periods[1], 0), EXPECT(coords[0], rank / 2), EXPECT(coords[1], rank % 2);
    MPI_Cart_coords(grid, 3, 2, coords), EXPECT(coords[0], 1), EXPECT(coords[1], 1);
    MPI_Cart_rank(grid, (int[]){-4, 1}, &number), EXPECT(number, 5);
    REFUSED(MPI_Cart_rank(grid, (int[]){0, 2}, &number), MPI_ERR_ARG);
    MPI_Cart_shift(grid, 0, 4, &below, &above), EXPECT(below, (rank + 4) % 6), EXPECT(above, (rank + 2) % 6);
    MPI_Cart_shift(grid, 1, 1, &below, &above);
    EXPECT(below, rank % 2 ? rank - 1 : MPI_PROC_NULL), EXPECT(above, rank % 2 ? MPI_PROC_NULL : rank + 1);
    EACH(rows, 0, 1) EACH(columns, 0, 1) {
        int wanted = 0, sum = 0;
        for (int other = 0; other < 6; other++) wanted += (rows || other / 2 == rank / 2) && (columns || other % 2 == rank % 2) ? other : 0;
        MUST(MPI_Cart_sub(grid, (int[]){rows, columns}, &part));
        MPI_Cartdim_get(part, &number), EXPECT(number, rows + columns);
        MPI_Comm_rank(part, &number), EXPECT(number, rows * (rank / 2) * (1 + columns) + columns * (rank % 2));
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, part), EXPECT(sum, wanted);
        MPI_Comm_free(&part);
    }
}

CASE(graph, 4) {
    int index[] = {2, 2, 5}, edges[] = {1, 2, 0, 0, 2}, got_index[3], got[5], nodes, count;
    MPI_Comm comm;
    MPI_Graph_create(WORLD, 0, index, edges, 0, &comm), EXPECT(comm == MPI_COMM_NULL, 1);
    MPI_Graph_map(WORLD, 3, index, edges, &count), EXPECT(count == MPI_UNDEFINED, rank == 3);
    MPI_Graph_create(WORLD, 3, index, edges, 0, &comm), EXPECT(comm == MPI_COMM_NULL, rank == 3);
    if (rank == 3) return;
    EXPECT(kind_of(comm), MPI_GRAPH);
    MPI_Graphdims_get(comm, &nodes, &count), EXPECT(nodes, 3), EXPECT(count, 5);
    MPI_Graph_get(comm, 3, 5, got_index, got), EXPECT(memcmp(got_index, index, sizeof index) | memcmp(got, edges, sizeof edges), 0);
    MPI_Graph_neighbors_count(comm, 1, &count), EXPECT(count, 0);
    MPI_Graph_neighbors(comm, 2, 3, got), EXPECT(memcmp(got, edges + 2, 3 * sizeof *got), 0);
}

/* An edge from each rank to itself and to every higher one. Its weight names both ends. */
CASE(distributed_graph, 1, 2, 5) {
    enum { ADJACENT, FROM_ONE_RANK, FROM_A_NEIGHBOUR };
    EACH(way, ADJACENT, FROM_ONE_RANK, FROM_A_NEIGHBOUR) EACH(weighted, 0, 1) {
        DURING("way %d, weighted %d", way, weighted);
        int sources[5], source_weights[5], degrees[5], ends[15], weights[15], n = 0, edges = 0, in, out, is_weighted;
        for (int from = 0; from < ranks; from++) {
            if (way == FROM_ONE_RANK ? rank > 0 : from != (rank + (way == FROM_A_NEIGHBOUR)) % ranks) continue;
            sources[n] = from, degrees[n++] = ranks - from;
            for (int to = from; to < ranks; to++) ends[edges] = to, weights[edges++] = 10 * from + to;
        }
        int *given = weighted ? weights : MPI_UNWEIGHTED, *given_in = weighted ? source_weights : MPI_UNWEIGHTED;
        MPI_Comm comm;
        if (way == ADJACENT) {
            for (int from = 0; from <= rank; from++) sources[from] = from, source_weights[from] = 10 * from + rank;
            MPI_Dist_graph_create_adjacent(WORLD, rank + 1, sources, given_in, edges, ends, given, MPI_INFO_NULL, 0, &comm);
        } else {
            MPI_Dist_graph_create(WORLD, n, sources, degrees, ends, given, MPI_INFO_NULL, 0, &comm);
        }
        EXPECT(kind_of(comm), MPI_DIST_GRAPH);
        MPI_Dist_graph_neighbors_count(comm, &in, &out, &is_weighted);
        EXPECT(in, rank + 1), EXPECT(out, ranks - rank), EXPECT(is_weighted, weighted);
        MPI_Dist_graph_neighbors(comm, in, sources, given_in, out, ends, given);
        int seen_in = 0, seen_out = 0, heard[5];
        MPI_Neighbor_allgather(&rank, 1, MPI_INT, heard, 1, MPI_INT, comm);
        for (int i = 0; i < in; i++) seen_in |= 1 << sources[i], EXPECT(heard[i], sources[i]);
        for (int i = 0; i < out; i++) seen_out |= 1 << ends[i];
        EXPECT(seen_in, (2 << rank) - 1), EXPECT(seen_out, (1 << ranks) - (1 << rank));
        for (int i = 0; i < in && weighted; i++) EXPECT(source_weights[i], 10 * sources[i] + rank);
        for (int i = 0; i < out && weighted; i++) EXPECT(weights[i], 10 * rank + ends[i]);
        MPI_Comm_free(&comm);
    }
}
