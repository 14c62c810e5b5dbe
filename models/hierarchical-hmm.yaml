name: hierarchical-hmm
description: An HMM of HMMs. Each tune runs through its own notes, and only when it finishes is the next tune chosen.

nodes:
  tune:
    description: The upper level, which says what tune is playing. It changes only after a tune has finished.
    states: [rising, falling]
    initial: {table: [0.5, 0.5]}
    cases:
      - when: prev(finished)
        parents: [prev(tune)]
        table: [[0.3, 0.7],
                [0.6, 0.4]]
      - equals: prev(tune)
  note:
    description: The lower level, which says how far the tune has come.
    states: 3
    initial: {equals: 0}
    cases:
      - {when: prev(finished), equals: 0}
      - parents: [tune, prev(note)]
        table:
          - [[0.6, 0.4, 0], [0, 0.6, 0.4], [0, 0, 1]]
          - [[0.8, 0.2, 0], [0, 0.5, 0.5], [0, 0, 1]]
  finished:
    description: Whether the tune ends here and hands control back, which it can do only from its last note.
    states: 2
    cases:
      - when: note == 2
        parents: [tune]
        table: [[0.6, 0.4],
                [0.7, 0.3]]
      - equals: 0
  pitch:
    description: The pitch that is heard.
    dim: 1
    observed: true
    parents: [tune, note]
    gaussian:
      means: [[60, 64, 67], [72, 69, 62]]
      variances: [[0.5, 0.5, 0.5], [0.5, 0.5, 0.5]]
