name: federal-funds
description: An interest rate whose mean switches between two regimes, with one variance for both.

nodes:
  regime:
    description: Whether this is a time of low or of high rates. Training decides which state is which.
    states: 2
    parents: [prev(regime)]
    initial: stationary
    table: learn
  rate:
    description: The interest rate, which scatters round its regime's mean.
    dim: 1
    observed: true
    parents: [regime]
    gaussian: learn
    shared: [variances]
