name: full-covariance-hmm
description: An HMM whose states differ in how two measurements move together, which diagonal Gaussians cannot see.

nodes:
  regime:
    description: Whether the two measurements move together or against each other.
    states: [together, opposed]
    parents: [prev(regime)]
    initial: {table: [0.5, 0.5]}
    table: [[0.95, 0.05],
            [0.1, 0.9]]
  x:
    description: The two measurements.
    dim: 2
    observed: true
    parents: [regime]
    gaussian:
      covariance: full        # this line alone leaves the numbers to training
      means: [[0, 0], [1, 0]]
      covariances:
        - [[1, 0.8], [0.8, 1]]
        - [[1, -0.7], [-0.7, 1]]
