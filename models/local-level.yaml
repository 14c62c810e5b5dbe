name: local-level
description: A random walk that is seen through noise. It is the smallest Kalman filter.

constants:
  start: 0              # what is known of the first level; by default next to nothing
  start_variance: 1e12

nodes:
  level:
    description: The true value, which drifts.
    dim: 1              # a node with `dim` that is neither observed nor given is a hidden Gaussian
    parents: [prev(level)]
    initial: {gaussian: {means: start, variances: start_variance}, fixed: true}
    gaussian: {means: 0, slopes: 1}   # training finds the variance
    fixed: [means, slopes]
  y:
    description: The measurement.
    dim: 1
    observed: true
    parents: [level]
    gaussian: {means: 0, slopes: 1}
    fixed: [means, slopes]
