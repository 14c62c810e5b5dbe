# What the two forms of the exact filter share.
#
# Frames of one *kind* have the same system and observe the same values. *Twins* are neighbouring sequences whose frames
# are of the same kinds. They have the same covariances, so they run together.

cdef struct Twins:
    Py_ssize_t sequence, count  # the first of them, and their number
    Py_ssize_t first, length  # its first frame, and their length
    bint writes  # whether their covariances have yet to be written


cdef class Pass:
    """One pass over some sequences. Afterwards `log_likelihoods`, `first_impossible` and `leaders` have an entry for
    each. Covariances are written only in the frames of a leader, which is the first of its twins."""
    cdef const Py_ssize_t[::1] bounds, kinds
    cdef Py_ssize_t[::1] impossible, leader_of
    cdef double[::1] scores
    cdef Py_ssize_t spent, most_twins
    cdef list memory
    cdef readonly object log_likelihoods, first_impossible, leaders

    def __init__(self, bounds, kinds):
        cdef Py_ssize_t sequences = len(bounds) - 1
        self.bounds, self.kinds, self.memory, self.most_twins = bounds, kinds, [], 1
        self.scores = self.log_likelihoods = np.zeros(sequences)
        self.impossible = self.first_impossible = np.full(sequences, -1, np.intp)
        self.leader_of = self.leaders = leaders_of(self.bounds, self.kinds)

    cdef bint next_twins(self, Twins* twins) noexcept nogil:
        """Move on to the next sequences, at most `most_twins` of them. Returns whether there are any."""
        cdef Py_ssize_t sequence = twins.sequence + twins.count, count = 1
        cdef Py_ssize_t most = min(self.most_twins, self.scores.shape[0] - sequence)
        if not most:
            return False
        while count < most and self.leader_of[sequence + count] == self.leader_of[sequence]:
            count += 1
        twins[0] = Twins(
            sequence, count, self.bounds[sequence], self.bounds[sequence + 1] - self.bounds[sequence],
            self.leader_of[sequence] == sequence)
        return True


def leaders_of(const Py_ssize_t[::1] bounds, const Py_ssize_t[::1] kinds):
    """For each sequence, the first of its twins."""
    cdef Py_ssize_t sequence, length
    found = np.arange(bounds.shape[0] - 1)
    cdef Py_ssize_t[::1] leaders = found
    for sequence in range(1, leaders.shape[0]):
        length = bounds[sequence + 1] - bounds[sequence]
        if length != bounds[sequence] - bounds[sequence - 1]:
            continue
        if not memcmp(&kinds[bounds[sequence - 1]], &kinds[bounds[sequence]], length * sizeof(Py_ssize_t)):
            leaders[sequence] = leaders[sequence - 1]
    return found


def covariance_work(const Py_ssize_t[::1] bounds, const Py_ssize_t[::1] kinds, Py_ssize_t order):
    """The number of the leaders' frames, and how often their kind changes after the first `order` of each."""
    cdef const Py_ssize_t[::1] leaders = leaders_of(bounds, kinds)
    cdef Py_ssize_t sequence, frame, frames = 0, changes = 0
    for sequence in range(leaders.shape[0]):
        if leaders[sequence] == sequence:
            frames += bounds[sequence + 1] - bounds[sequence]
            for frame in range(bounds[sequence] + order + 1, bounds[sequence + 1]):
                changes += kinds[frame] != kinds[frame - 1]
    return frames, changes
