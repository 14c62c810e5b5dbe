name: explicit-duration-hmm
description: A hidden semi-Markov model. Each phase draws its length when it starts, so lengths need not be geometric.

constants:
  longest: 20                 # frames

nodes:
  phase:
    description: What the person is doing. It changes when its time has run out.
    states: [walk, run, rest]
    initial: {table: [0.5, 0.2, 0.3]}
    cases:
      - when: prev(remaining) == 1
        parents: [prev(phase)]
        table: [[0, 0.6, 0.4],  # a phase never follows itself, and training keeps zeros zero
                [0.7, 0, 0.3],
                [0.8, 0.2, 0]]
      - equals: prev(phase)
  remaining:
    description: The frames left in this phase, this one included. It is drawn when the phase starts, and then counts
      down.
    states: {from: 1, to: longest}
    initial: {parents: [phase], duration: learn, tie: length}   # the numbers are those of the same `tie` below
    cases:
      - when: prev(remaining) == 1
        parents: [phase]
        duration: {family: poisson, means: [8, 4, 6]}
        tie: length
      - equals: prev(remaining) - 1
  speed:
    description: The measured speed.
    dim: 1
    observed: true
    parents: [phase]
    gaussian: {means: [1.5, 4, 0], variances: [0.3, 1, 0.1]}
