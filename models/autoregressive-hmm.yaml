name: autoregressive-hmm
description: A switching autoregression. The hidden regime sets how each value follows from the one before.

nodes:
  regime:
    description: Which of two ways of moving is in force.
    states: [smooth, jagged]
    parents: [prev(regime)]
    initial: {table: [0.5, 0.5]}
    table: [[0.95, 0.05],
            [0.1, 0.9]]
  x:
    description: The measured value. The regime sets how it follows from the one before.
    dim: 1
    observed: true
    parents: [regime, prev(x)]  # a continuous parent shifts the mean: means + slopes * prev(x)
    initial:                    # the first frame has no prev(x)
      gaussian: {means: [0, 2], variances: [1, 1]}
    gaussian:
      means: [0, 3]
      slopes: [0.9, -0.5]
      variances: [0.2, 1]
