# A plan in the form that the kernels read: C arrays, with each stage's arcs sorted both by target and by source.
# layout.py prepares it, and its records explain the fields that have the same names here.

cdef enum:
    ROWS = 4  # of a full matrix, multiplied at once

cdef struct Arc:
    int state  # the state at the other end
    int weight

cdef struct Arcs:
    int* starts  # state s has the arcs starts[s]:starts[s + 1]
    Arc* arcs
    # In a full matrix, the arc between s and the other end's state o has the weight corner + s * down + o * across.
    # In any other stage, `down` is 0.
    int corner, down, across

cdef struct Stage:
    int sources, targets
    Py_ssize_t layer  # where its targets lie in the step's row of states; the last layer comes first, at 0
    Arcs into, out_of
    int* numbers  # the plan's number for each of the arcs `into`
    int* lowest  # the sources from s on reach no target below lowest[s],
    int* highest  # and those before s none from highest[s] on
    int factor_count, posterior_count
    const int* factor_slots  # (targets, factor_count)
    const int* posterior_slots  # (targets, posterior_count)

cdef struct Edge:
    Py_ssize_t first_state
    int states, first_slot, slots, lag
    int separators  # how many values the separator has; 0 if there is none
    const int* slot_of_state
    const int* separator_of_slot

cdef struct Step:
    Stage* stages
    Edge* edges
    int stage_count, edge_count, first_filtered
    bint corrects_past

cdef struct Steps:  # those of one frame, or of one ending
    Step* steps
    int count
    bint exchange  # whether one of them reads a cluster that another has written


@cython.final
cdef class Program:
    """It never changes once it is made, so any number of threads can run it."""
    cdef list memory  # what the pointers point to
    cdef Steps* frames
    cdef Steps* endings
    cdef int frame_count, ending_count
    cdef const int[:, ::1] weights  # the entries that each weight is the product of
    cdef Py_ssize_t entries, slots, first_message, cluster_states
    cdef Py_ssize_t row  # room for the layers of any step
    cdef Py_ssize_t kept_row  # the part of that which a backward pass needs
    cdef Py_ssize_t layer  # room for any one layer
    cdef Py_ssize_t depth  # the most stages in a step
    cdef Py_ssize_t work  # about how many operations a frame takes

    def __init__(self, layout):
        self.memory, self.weights, self.entries = [], layout.weights, layout.entries
        self.slots, self.first_message, self.cluster_states = layout.slots, layout.first_message, layout.cluster_states
        self.row = self.layer = self.depth = 1
        self.work = layout.slots
        self.frame_count, self.frames = len(layout.frames), self.read_frames(layout.frames, layout.keeps_inner_layers)
        self.ending_count, self.endings = len(layout.endings), self.read_frames(layout.endings, True)
        self.kept_row = self.row
        if not layout.keeps_inner_layers:
            self.kept_row = max([1] + [self.frontier_size(t) for t in range(self.frame_count)])

    cdef const Steps* frame(self, Py_ssize_t t) noexcept nogil:
        return &self.frames[min(t, self.frame_count - 1)]

    cdef const Steps* ending(self, Py_ssize_t t) noexcept nogil:
        """The steps that follow frame t if it is the last."""
        return &self.endings[min(t, self.ending_count - 1)]

    cdef int frontier_size(self, Py_ssize_t t) noexcept nogil:
        """For an exact plan: the number of states after frame t."""
        cdef const Step* step = self.frame(t).steps
        return step.stages[step.stage_count - 1].targets

    cdef Steps* read_frames(self, frames, bint keeps_inner_layers) except NULL:
        cdef Steps* result = <Steps*> self.allocate(len(frames) * sizeof(Steps))
        cdef Py_ssize_t t, k
        for t, steps in enumerate(frames):
            result[t].count = len(steps)
            result[t].steps = <Step*> self.allocate(len(steps) * sizeof(Step))
            for k, step in enumerate(steps):
                self.read_step(&result[t].steps[k], step)
                self.place_layers(&result[t].steps[k], keeps_inner_layers)
                if step.reads_own_frame:
                    result[t].exchange = True
        return result

    cdef read_step(self, Step* step, layout):
        cdef Py_ssize_t k
        step.first_filtered, step.corrects_past = layout.first_filtered, layout.corrects_past
        step.stage_count, step.edge_count = len(layout.stages), len(layout.edges)
        step.stages = <Stage*> self.allocate(step.stage_count * sizeof(Stage))
        step.edges = <Edge*> self.allocate(step.edge_count * sizeof(Edge))
        for k in range(step.stage_count):
            self.read_stage(&step.stages[k], layout.stages[k])
        for k in range(step.edge_count):
            self.read_edge(&step.edges[k], layout.edges[k])
        self.depth = max(self.depth, step.stage_count)

    cdef place_layers(self, Step* step, bint keeps_inner_layers):
        """Give each layer its place in the step's row, last layer first.

        An inner layer that is not kept is dead once the next one is filled. So it can share its place with the layer
        two stages on, and a long step then stays in the cache.
        """
        cdef Py_ssize_t k, used = 0
        cdef Stage* stages = step.stages
        for k in reversed(range(step.stage_count)):
            if not keeps_inner_layers and k + 3 < step.stage_count and stages[k].targets <= stages[k + 2].targets:
                stages[k].layer = stages[k + 2].layer
            else:
                stages[k].layer = used
                used += stages[k].targets
        self.row = max(self.row, used)

    cdef read_edge(self, Edge* edge, layout):
        edge.first_state, edge.first_slot = layout.first_state, layout.first_slot
        edge.states, edge.slots, edge.lag = len(layout.slot_of_state), layout.slots, layout.lag
        edge.slot_of_state = self.keep(layout.slot_of_state, edge.slots)
        if layout.separator_of_slot is not None:
            edge.separators = layout.separator_of_slot.max(initial=0) + 1
            edge.separator_of_slot = self.keep(layout.separator_of_slot, edge.separators)
        self.layer = max(self.layer, edge.slots)

    cdef read_stage(self, Stage* stage, layout):
        stage.sources, stage.targets = layout.sources, layout.targets
        stage.factor_count, stage.posterior_count = layout.factor_slots.shape[1], layout.posterior_slots.shape[1]
        stage.factor_slots = self.keep(layout.factor_slots, self.slots)
        stage.posterior_slots = self.keep(layout.posterior_slots, self.slots)
        cdef const int[::1] source = indices(layout.source, stage.sources)
        cdef const int[::1] target = indices(layout.target, stage.targets)
        cdef const int[::1] weight = indices(layout.weight, self.weights.shape[0])
        cdef const int[::1] number = indices(layout.number, 2**31 - 1)
        stage.numbers = <int*> self.allocate(len(source) * sizeof(int))
        stage.out_of = self.sorted_arcs(source, stage.sources, target, weight, number, NULL)
        stage.into = self.sorted_arcs(target, stage.targets, source, weight, number, stage.numbers)
        if is_full_matrix(stage, source, target, weight):
            stage.into.corner, stage.into.down, stage.into.across = weight[0], 1, stage.targets
            stage.out_of.corner, stage.out_of.down, stage.out_of.across = weight[0], stage.targets, 1
        self.find_reach(stage, source, target)
        self.layer = max(self.layer, stage.targets, stage.sources)
        self.work += len(source) + 2 * stage.targets + 32

    cdef Arcs sorted_arcs(
        self, const int[::1] end, int states, const int[::1] other_end, const int[::1] weight, const int[::1] number,
        int* sorted_numbers,
    ) except *:
        """The arcs, sorted by the state at one `end`. Unless `sorted_numbers` is NULL, their numbers go there."""
        cdef Arcs result = Arcs(NULL, NULL, 0, 0, 0)
        cdef int a, s, place
        result.starts = <int*> self.allocate((states + 2) * sizeof(int))
        result.arcs = <Arc*> self.allocate(end.shape[0] * sizeof(Arc))
        # A counting sort. starts[s + 1] is first where state s begins, and has moved to its end once its arcs are in.
        for a in range(end.shape[0]):
            result.starts[end[a] + 2] += 1
        for s in range(states):
            result.starts[s + 2] += result.starts[s + 1]
        for a in range(end.shape[0]):
            place = result.starts[end[a] + 1]
            result.starts[end[a] + 1] += 1
            result.arcs[place] = Arc(other_end[a], weight[a])
            if sorted_numbers:
                sorted_numbers[place] = number[a]
        return result

    cdef find_reach(self, Stage* stage, const int[::1] source, const int[::1] target):
        """Fill `lowest` and `highest`. With them, a left-to-right model skips the states that it cannot be in yet."""
        cdef int a, s
        stage.lowest = <int*> self.allocate((stage.sources + 1) * sizeof(int))
        stage.highest = <int*> self.allocate((stage.sources + 1) * sizeof(int))
        for s in range(stage.sources + 1):
            stage.lowest[s] = stage.targets
        for a in range(source.shape[0]):
            stage.lowest[source[a]] = min(stage.lowest[source[a]], target[a])
            stage.highest[source[a] + 1] = max(stage.highest[source[a] + 1], target[a] + 1)
        for s in range(stage.sources):
            stage.highest[s + 1] = max(stage.highest[s + 1], stage.highest[s])
        for s in reversed(range(stage.sources)):
            stage.lowest[s] = min(stage.lowest[s], stage.lowest[s + 1])

    cdef const int* keep(self, array, int limit) except NULL:
        """A pointer to `indices` that lives as long as the program."""
        cdef const int[::1] checked = indices(array, limit)
        if not checked.shape[0]:
            return <int*> self.allocate(0)
        self.memory.append(checked.base)
        return &checked[0]

    cdef void* allocate(self, Py_ssize_t size) except NULL:
        """Zeroed bytes that live as long as the program."""
        cdef bytearray memory = bytearray(size + 1)
        self.memory.append(memory)
        return <char*> memory


cdef const int[::1] indices(array, int limit):
    """The array as flat C integers. The kernels trust them, so each is checked here to lie below `limit`."""
    cdef const int[::1] flat = np.ascontiguousarray(array, dtype=np.intc).reshape(-1)
    cdef Py_ssize_t i
    for i in range(flat.shape[0]):
        if not 0 <= flat[i] < limit:
            raise ValueError("a plan holds an index that is out of range")
    return flat


cdef bint is_full_matrix(const Stage* stage, const int[::1] source, const int[::1] target, const int[::1] weight):
    """Whether every source has an arc to every target, row by row, and their weights are numbered in that order."""
    cdef int a
    if source.shape[0] != <Py_ssize_t> stage.sources * stage.targets or min(stage.sources, stage.targets) < ROWS:
        return False
    for a in range(source.shape[0]):
        if source[a] * stage.targets + target[a] != a or weight[a] != weight[0] + a:
            return False
    return True
