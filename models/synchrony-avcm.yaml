name: synchrony-avcm
description: AVCM with a third observation, the synchrony of the voice with each region of the face.
extends: avcm

constants:
  synchrony_weight: 0.3       # the windows overlap, so each frame is only part of a fresh observation

nodes:
  synchrony:
    description: How closely each region of the face moves with the loudness of the voice.
    observed: true
    parents: [audio.word]     # a window is longer than a word's states
    gaussian: {mixtures: mixtures, relative_floor: 0.01}
    weight: synchrony_weight

streams:
  synchrony:
    - synchrony(by=region, sound=loudness)
