name: coupled-chains
description: A line of binary chains, each drawn towards its neighbours. A long line needs the factored frontier.

constants:
  N: 4                        # try --set N=100

plates:
  chain:                      # chain0, chain1, ...; `ring: true` would join the ends
    instances: N
    nodes:
      neighbours:
        description: How many of the chain's neighbours were 1 a frame ago. A chain at an end has only one to count.
        states: 3
        initial: {equals: 0}
        equals: sum(prev(left.x), prev(right.x))
      x:
        description: The chain's state. It tends to stay as it was, and is drawn towards its neighbours.
        states: 2
        parents: [prev(x), neighbours]
        initial: {parents: [], table: [0.5, 0.5], tie: start}
        table:
          - [[0.95, 0.05], [0.8, 0.2], [0.6, 0.4]]    # after 0
          - [[0.4, 0.6], [0.2, 0.8], [0.05, 0.95]]    # after 1
        tie: step             # all chains share one table, so N does not change the number of parameters
      y:
        description: A noisy reading of the chain's state.
        states: 2
        observed: true
        parents: [x]
        table: [[0.9, 0.1],
                [0.2, 0.8]]
        tie: sensor
