name: second-order-hmm
description: An HMM whose state depends on the last two. This one tends to go low, low, high, high.

nodes:
  level:
    description: The hidden level, which depends on the last two.
    states: [low, high]
    parents: [prev(prev(level)), prev(level)]
    initial: {table: [0.5, 0.5]}  # serves both frames that lack a parent
    table:
      - [[0.2, 0.8],          # after low, low
         [0.1, 0.9]]          # after low, high
      - [[0.9, 0.1],          # after high, low
         [0.7, 0.3]]          # after high, high
  x:
    description: A noisy reading of the level.
    dim: 1
    observed: true
    parents: [level]
    gaussian: {means: [0, 3], variances: [1, 1]}
