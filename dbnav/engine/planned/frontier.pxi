# What the kernels for exact plans share. The whole frontier is one layer of states, handed from frame to frame.

cdef class WholeFrontier(Kernel):
    """Each method of a subclass does one `kernel_runs.Frames`. The carry holds the frontier before them, and then after.

    Backward passes in windows go last window first, and the kernel itself remembers where they have got to.
    """
    cdef Wide* ending_row
    cdef double beam  # in powers of two
    cdef char* survivors  # two layers of flags for the beam
    cdef int[:, ::1] path_array
    cdef int* path  # its numbers, or NULL if the arcs are not to be noted
    cdef int state[LANES]  # where each lane's path stands while it is traced

    def __init__(self, Program program, jobs, log_entries, log_likelihoods, first_impossible, double beam):
        """`beam` is in nats, or 0 for none."""
        Kernel.__init__(self, program, jobs, log_entries, log_likelihoods, first_impossible)
        self.numbers.pruning, self.beam = beam > 0, beam * 1.4426950408889634
        self.ending_row = self.allocate(program.row)
        self.survivors = <char*> self.allocate(program.layer // 8 + 1)

    cdef inline Span enter(self, Wide* frontier) noexcept nogil:
        """Start a forward pass: fill in the frontier before the first frame, and return its span."""
        cdef Span live = Span(0, self.program.frontier_size(self.start - 1) if self.start else 1)
        if self.start:
            self.load_carry(frontier, 0, live.end)
        else:
            frontier[0] = one()
        if self.beam:
            self.numbers.alive, self.numbers.other_alive = self.survivors, self.survivors + self.program.layer
            memset(self.survivors, True, live.end)
        return live

    cdef inline void leave(self, const Wide* frontier, Py_ssize_t t) noexcept nogil:
        """End a forward pass with the frontier of frame t."""
        self.numbers.alive = NULL
        if self.carry is not None:
            self.store_carry(frontier, 0, self.program.frontier_size(t))

    cdef Span prune(self, Wide* alpha, Span live) noexcept nogil:
        """Set to zero the states that are more than the beam behind their lane's best. Returns the span of the rest."""
        cdef char* alive = self.numbers.alive
        cdef vec top = splat(-INFINITY)
        cdef Span kept = Span(live.end, live.end)
        cdef int s
        for s in range(live.first, live.end):
            if alive[s]:
                top = larger(alpha[s].exponent, top)
        top = top - self.beam
        for s in range(live.first, live.end):
            if alive[s]:
                alive[s] = any_greater(alpha[s].exponent, top)
                alpha[s].exponent = if_greater(alpha[s].exponent, top, alpha[s].exponent, splat(-INFINITY))
                if alive[s]:
                    kept = Span(min(kept.first, s), s + 1)
        return kept

    cdef take_path(self, int[:, ::1] path):
        """Note the arcs of the present call's paths in this array, which `paths.paths_along` describes, or nowhere."""
        cdef Py_ssize_t j
        self.path_array, self.path = path, NULL
        if path is None:
            return
        for j in range(self.lengths.shape[0]):
            if path.shape[1] != self.program.depth or self.first_rows[j] + min(self.lengths[j], self.stop) >= path.shape[0]:
                raise ValueError("the path array does not fit the jobs")
        self.path = &path[0, 0]

    cdef inline Py_ssize_t ending_place(self, int lane) noexcept nogil:
        """The path's row for the ending of a lane's job."""
        return self.path_array.shape[0] - self.lengths.shape[0] + self.job + lane if self.path else 0

    cdef inline void take_arc(self, const Stage* stage, int arc, int lane, Py_ssize_t place, int k) noexcept nogil:
        """Move a lane's path back along one of the arcs `into`, and note that in the row `place` and the column k."""
        self.state[lane] = stage.into.arcs[arc].state
        if self.path:
            self.path[place * self.program.depth + k] = stage.numbers[arc]
