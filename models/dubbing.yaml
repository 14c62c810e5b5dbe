name: dubbing
description: >
  Marks the stretches of a clip whose sound does not belong to a face in it, and says "unknown" where it cannot tell.
  It needs no transcript and no training, and allows for the clip's own offset.

nodes:
  stretch:
    description: Whether the sound is the face's own, fits it only faintly, is another's, or gives nothing to compare.
    states: [own, faint, other, blank]
    parents: [prev(stretch)]
    initial: {table: [0.75, 0.03, 0.2, 0.02], fixed: true}
    table: [[0.9897, 0.0001, 0.01, 0.0002],    # frames last 40 ms, so a stretch lasts 3 to 5 s
            [0.01, 0.9845, 0.005, 0.0005],
            [0.012, 0.0001, 0.9877, 0.0002],
            [0.005, 0.001, 0.002, 0.992]]
    fixed: true
  in_sync:
    description: The answer.
    states: [yes, no, unknown]
    parents: [stretch]
    table: [[1, 0, 0], [0, 0, 1], [0, 1, 0], [0, 0, 1]]
    fixed: true
  synchrony:
    description: How well the face agrees with the sound, and how far there are both a face and a voice.
    dim: 2
    observed: true
    cases:
      - when: stretch == 'own'
        gaussian: {means: [0.33, 0.85], variances: [0.04, 0.3]}
        fixed: [variances]
      - when: stretch == 'faint'  # this and the next two are fixed, so that `fit` cannot give them another meaning
        gaussian: {means: [0.15, 0.85], variances: [0.04, 0.3]}
        fixed: true
      - when: stretch == 'other'
        gaussian: {means: [0, 0.85], variances: [0.04, 0.3]}
        fixed: true
      - gaussian: {means: [0.15, 0], variances: [0.04, 0.05]}
        fixed: true
    weight: 0.17                  # a value lasts five frames and is like its neighbours, so a frame counts only in part

streams:
  synchrony:
    - synchrony(by=learnt, any_face=true)
