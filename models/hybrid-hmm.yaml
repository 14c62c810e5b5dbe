name: hybrid-hmm
description: An HMM over the output of a frame classifier, such as a neural network. It adds what is known about order.

nodes:
  sound:
    description: The kind of sound in this frame.
    states: [silence, consonant, vowel]
    parents: [prev(sound)]
    initial: {table: [0.8, 0.1, 0.1]}
    table: [[0.9, 0.07, 0.03],
            [0.05, 0.75, 0.2],
            [0.05, 0.1, 0.85]]
  scores:                     # sampling gives those of a classifier that is never wrong
    description: The classifier's probability for each kind of sound.
    observed: true
    parents: [sound]
    soft_evidence:
      values: probabilities
      # A classifier gives p(sound | frame). Dividing by each sound's share of its training data leaves a likelihood.
      class_priors: [0.33, 0.25, 0.42]
