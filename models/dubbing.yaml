name: dubbing
description: >
  Marks the stretches of a clip whose sound does not belong to a face in it, and says "unknown" where it cannot tell.
  It needs no transcript and no training, and allows for the clip's own offset.

nodes:
  stretch:
    description: Whether the sound is the face's own, fits it only faintly, is another's, or gives nothing to compare.
    states: [own, faint, other, blank]
    parents: [prev(stretch)]
    initial: {table: [0.4, 0.3, 0.28, 0.02], fixed: true}
    table: [[0.9798, 0.01, 0.01, 0.0002],      # frames last 40 ms, so a stretch lasts about 2 s
            [0.01, 0.9798, 0.01, 0.0002],
            [0.01, 0.01, 0.9798, 0.0002],
            [0.003, 0.003, 0.002, 0.992]]
    fixed: true
  in_sync:
    description: The answer.
    states: [yes, no, unknown]
    parents: [stretch]
    table: [[1, 0, 0], [0, 0, 1], [0, 1, 0], [0, 0, 1]]
    fixed: true
  synchrony:
    description: The log odds that the sound is a face's own, and how far there are both a face and a voice.
    dim: 2
    observed: true
    cases:                        # half way between the means, `own` begins at odds of 9 to 1 and `other` at evens
      - when: stretch == 'own'
        gaussian: {means: [3.3, 0.85], variances: [0.1, 0.3]}
        fixed: [variances]
      - when: stretch == 'faint'  # this and the next two are fixed, so that `fit` cannot give them another meaning
        gaussian: {means: [1.1, 0.85], variances: [0.1, 0.3]}
        fixed: true
      - when: stretch == 'other'
        gaussian: {means: [-1.1, 0.85], variances: [0.1, 0.3]}
        fixed: true
      - gaussian: {means: [1.1, 0], variances: [0.1, 0.05]}
        fixed: true
    weight: 0.17                  # a value lasts five frames and is like its neighbours, so a frame counts only in part

streams:
  synchrony:
    - synchrony(by=odds, any_face=true)
