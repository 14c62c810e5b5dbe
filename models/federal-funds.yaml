name: federal-funds
description: An interest rate whose mean switches between two regimes, with one variance for both.

nodes:
  regime:
    states: 2
    parents: [prev(regime)]
    initial: stationary
    table: learn
  rate:
    dim: 1
    observed: true
    parents: [regime]
    gaussian: learn
    shared: [variances]
