name: poisson-hmm
description: An HMM for counts. Two neurons fire at rates that depend on a hidden state.

nodes:
  activity:
    description: Whether the neurons are resting or active.
    states: [resting, active]
    parents: [prev(activity)]
    initial: {table: [0.7, 0.3]}
    table: [[0.95, 0.05],
            [0.1, 0.9]]
  spikes:
    description: How often each neuron fires in this frame.
    dim: 2
    observed: true
    parents: [activity]
    poisson:
      rates: [[0.5, 2],       # each neuron's mean count in a frame
              [6, 4]]
