name: federal-funds-lag
description: The same rate as an autoregression, whose intercept and slope switch.
extends: federal-funds

nodes:
  rate:
    description: The interest rate. The regime sets how it follows from the one before.
    parents: [regime, prev(rate)]
    initial: given            # the likelihood is that of the series after its first value
