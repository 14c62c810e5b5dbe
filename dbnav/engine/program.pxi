# A plan in the form that the kernels read: C arrays, with each stage's arcs sorted both by target and by source.

cdef enum:
    ROWS = 4  # of a full matrix, multiplied at once

cdef struct Arc:
    int state  # the state at the other end
    int weight

cdef struct Arcs:
    int* starts  # state s has the arcs starts[s]:starts[s + 1]
    Arc* arcs
    # If the stage is a full matrix, the arc between s and the other end's state o has the weight corner + s * down + o * across.
    int corner, down, across

cdef struct Stage:
    int sources, targets
    Py_ssize_t layer  # where its targets lie in the step's row of states; the last layer comes first, at 0
    Arcs into, out_of
    int* numbers  # the plan's number for each of the arcs `into`
    int* lowest  # the sources from s on reach no target below lowest[s],
    int* highest  # and those before s none from highest[s] on
    int factor_count, mark_count
    const int* factors  # (targets, factor_count) board slots to multiply in
    const int* marks  # (targets, mark_count) board slots to which a target's posterior is added

cdef struct Edge:
    Py_ssize_t belief  # where the cluster's states lie in a frame's row of beliefs
    int states, slot, slots, lag
    bint writes
    const int* projection

cdef struct Step:
    Stage* stages
    Edge* edges
    int stage_count, edge_count
    bint rules_out
    int first_now  # the first stage with a mark that can be read off without looking ahead

cdef struct Steps:
    Step* steps
    int count


@cython.final
cdef class Program:
    cdef list kept  # the arrays behind the pointers
    cdef Steps* frames
    cdef Steps* endings
    cdef int frame_count, ending_count
    cdef const int[:, ::1] products
    cdef readonly Py_ssize_t entries, board, first_port, beliefs, row, kept_row, layer, depth, work

    def __init__(self, frames, endings, products, entries, board, first_port, beliefs, inner):
        """`frames` and `endings` list, for each frame, its steps as (stages, edges, first_now, rules_out); see program.py.

        Unless the `inner` layers of a step are needed after its forward pass, they take turns in two places.
        """
        self.kept, self.products, self.work = [], products, board
        self.entries, self.board, self.first_port, self.beliefs = entries, board, first_port, beliefs
        self.row = self.layer = self.depth = 1
        self.frame_count, self.ending_count = len(frames), len(endings)
        self.frames, self.endings = self.read_lists(frames, inner), self.read_lists(endings, True)
        self.kept_row = self.row if inner else 1
        for t in range(0 if inner else self.frame_count):
            self.kept_row = max(self.kept_row, self.frontier_size(t))

    cdef const Steps* frame(self, Py_ssize_t t) noexcept nogil:
        return &self.frames[min(t, self.frame_count - 1)]

    cdef const Steps* ending(self, Py_ssize_t t) noexcept nogil:
        return &self.endings[min(t, self.ending_count - 1)]

    cdef int frontier_size(self, Py_ssize_t t) noexcept nogil:
        """For an exact plan."""
        cdef const Step* step = self.frame(t).steps
        return step.stages[step.stage_count - 1].targets

    cdef void* allocate(self, Py_ssize_t size) except NULL:
        cdef bytearray memory = bytearray(size + 1)
        self.kept.append(memory)
        return <char*> memory

    cdef const int* hold(self, array, int limit) except NULL:
        """A copy of integers that must each be an index below `limit`."""
        cdef const int[::1] given = np.ascontiguousarray(array, dtype=np.intc).reshape(-1)
        cdef int* held = <int*> self.allocate(given.shape[0] * sizeof(int))
        cdef Py_ssize_t i
        for i in range(given.shape[0]):
            if not 0 <= given[i] < limit:
                raise ValueError("a plan holds an index that is out of range")
            held[i] = given[i]
        return held

    cdef Steps* read_lists(self, lists, bint inner) except NULL:
        cdef Steps* result = <Steps*> self.allocate(len(lists) * sizeof(Steps))
        cdef Py_ssize_t i, j
        for i, steps in enumerate(lists):
            result[i].count = len(steps)
            result[i].steps = <Step*> self.allocate(len(steps) * sizeof(Step))
            for j, step in enumerate(steps):
                self.read_step(&result[i].steps[j], step, inner)
        return result

    cdef read_step(self, Step* step, description, bint inner):
        stages, edges, step.first_now, step.rules_out = description
        cdef Py_ssize_t i, used = 0
        cdef Stage* stage
        cdef Edge* edge
        step.stage_count, step.edge_count = len(stages), len(edges)
        step.stages = <Stage*> self.allocate(len(stages) * sizeof(Stage))
        step.edges = <Edge*> self.allocate(len(edges) * sizeof(Edge))
        for i in reversed(range(len(stages))):
            stage = &step.stages[i]
            self.read_stage(stage, stages[i])
            if not inner and i + 3 < len(stages) and stage.targets <= stage[2].targets:
                stage.layer = stage[2].layer
            else:
                stage.layer, used = used, used + stage.targets
            self.layer = max(self.layer, stage.targets, stage.sources)
        self.row, self.depth = max(self.row, used), max(self.depth, len(stages))
        for i in range(len(edges)):
            edge = &step.edges[i]
            edge.belief, edge.slot, edge.slots, edge.lag, edge.writes, projection = edges[i]
            edge.states, edge.projection = len(projection), self.hold(projection, edge.slots)
            self.layer = max(self.layer, edge.slots)

    cdef read_stage(self, Stage* stage, description):
        stage.sources, stage.targets, sources, targets, weights, numbers, factors, marks = description
        cdef int a, s, count = len(sources), kept = len(self.kept)
        self.work += count + 2 * stage.targets + 32
        cdef const int* source = self.hold(sources, stage.sources)
        cdef const int* target = self.hold(targets, stage.targets)
        cdef const int* weight = self.hold(weights, self.products.shape[0])
        cdef const int* number = self.hold(numbers, 2**31 - 1)
        stage.factor_count, stage.factors = factors.shape[1], self.hold(factors, self.board)
        stage.mark_count, stage.marks = marks.shape[1], self.hold(marks, self.board)
        stage.numbers = <int*> self.allocate(count * sizeof(int))
        stage.out_of = self.sort(source, target, weight, stage.sources, count, number, stage.numbers)
        stage.into = self.sort(target, source, weight, stage.targets, count, number, stage.numbers)
        cdef bint full = count == <Py_ssize_t> stage.sources * stage.targets and min(stage.sources, stage.targets) >= ROWS
        for a in range(count if full else 0):
            full = full and source[a] * stage.targets + target[a] == a == weight[a] - weight[0]
        if full:
            stage.into.corner, stage.into.down, stage.into.across = weight[0], 1, stage.targets
            stage.out_of.corner, stage.out_of.down, stage.out_of.across = weight[0], stage.targets, 1
        stage.lowest = <int*> self.allocate((stage.sources + 1) * sizeof(int))
        stage.highest = <int*> self.allocate((stage.sources + 1) * sizeof(int))
        for s in range(stage.sources + 1):
            stage.lowest[s] = stage.targets
        for a in range(count):
            stage.lowest[source[a]] = min(stage.lowest[source[a]], target[a])
            stage.highest[source[a] + 1] = max(stage.highest[source[a] + 1], target[a] + 1)
        for s in range(stage.sources):
            stage.highest[s + 1] = max(stage.highest[s + 1], stage.highest[s])
            a = stage.sources - 1 - s
            stage.lowest[a] = min(stage.lowest[a], stage.lowest[a + 1])
        del self.kept[kept:kept + 4]

    cdef Arcs sort(
        self, const int* key, const int* other, const int* weight, int states, int count, const int* number, int* order
    ) except *:
        """A counting sort of the arcs by `key`."""
        cdef Arcs result = Arcs(NULL, NULL, 0, 0, 0)
        cdef int a, place
        result.starts = <int*> self.allocate((states + 2) * sizeof(int))
        result.arcs = <Arc*> self.allocate(count * sizeof(Arc))
        for a in range(count):
            result.starts[key[a] + 2] += 1
        for a in range(states):
            result.starts[a + 2] += result.starts[a + 1]
        for a in range(count):
            place = result.starts[key[a] + 1]
            result.starts[key[a] + 1] += 1
            result.arcs[place].state, result.arcs[place].weight, order[place] = other[a], weight[a], number[a]
        return result
