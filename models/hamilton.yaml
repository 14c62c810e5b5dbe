name: hamilton
description: >
  Hamilton's model of the business cycle. Growth has a mean for each regime, and its departures from that mean follow
  an autoregression of order 4.

parameters:
  mu: {size: 2}               # each regime's mean
  phi: {size: 4}              # the autoregression's coefficients

nodes:
  regime:
    description: Whether the economy is in recession or expanding. Training decides which state is which.
    states: 2
    parents: [prev(regime)]
    initial: stationary
    table: learn
  growth:
    description: The growth in this period. What it differs by from its regime's mean carries over into the next four.
    dim: 1
    observed: true
    parents:
      [regime, prev(regime), prev(prev(regime)), prev(prev(prev(regime))), prev(prev(prev(prev(regime)))),
       prev(growth), prev(prev(growth)), prev(prev(prev(growth))), prev(prev(prev(prev(growth))))]
    initial: given            # the likelihood is that of the series after its first four values
    gaussian:                 # one formula gives the means of all 32 combinations of regimes
      means: >
        mu[regime]
        - phi[0] * mu[prev(regime)]
        - phi[1] * mu[prev(prev(regime))]
        - phi[2] * mu[prev(prev(prev(regime)))]
        - phi[3] * mu[prev(prev(prev(prev(regime))))]
      slopes: phi
    shared: [variances]
