name: input-output-hmm
description: An HMM whose transitions depend on an input. The colder it is, the likelier the heating comes on.

nodes:
  temperature:
    description: The temperature outside. The model uses it and does not explain it.
    dim: 1
    given: true
  heating:
    description: Whether the heating is running. The colder it is, the likelier that becomes.
    states: [idle, running]
    parents: [prev(heating), temperature]
    initial: {parents: [], table: [0.5, 0.5]}
    softmax:                  # p(state) is proportional to exp(bias + slope * temperature)
      biases: [[0, -1],       # after idle
               [0, 2]]        # after running
      slopes: [[0, -0.5],
               [0, -0.3]]
  gas:
    description: How much gas is burnt.
    dim: 1
    observed: true
    parents: [heating]
    gaussian: {means: [0.5, 3], variances: [0.2, 1]}
