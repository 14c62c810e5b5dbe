name: factorial
description: A factorial HMM. Two appliances switch on and off independently, and a meter shows the sum of their loads.

nodes:
  fridge:
    description: Whether the fridge is running.
    states: [idle, cooling]
    parents: [prev(fridge)]
    initial: {table: [0.5, 0.5]}
    table: [[0.9, 0.1],
            [0.2, 0.8]]
  heater:
    description: The heater's setting, which has nothing to do with the fridge.
    states: [cold, low, high]
    parents: [prev(heater)]
    initial: {table: [0.6, 0.2, 0.2]}
    table: [[0.9, 0.05, 0.05],
            [0.1, 0.8, 0.1],
            [0.1, 0.1, 0.8]]
  power:
    description: The active and reactive power at the meter, to which each appliance adds its share.
    dim: 2
    observed: true
    parents: [fridge, heater]
    additive:                 # 2 + 3 means, where a `gaussian` would have 2 * 3
      means:
        - [[0, 0], [1, 2]]            # what the fridge adds
        - [[0, 0], [2, 0], [4, 0]]    # what the heater adds
      variances: [0.2, 0.2]
