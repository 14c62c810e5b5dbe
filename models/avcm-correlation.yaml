name: avcm-correlation
description: AVCM with a third observation, the projections of sound and lips that correlate most.
extends: avcm

constants:
  correlation_weight: 1

nodes:
  correlation:
    description: The mixtures of sound features and of lip features that agree best with each other.
    observed: true
    parents: [audio.state]
    gaussian: {mixtures: mixtures, relative_floor: 0.01}
    weight: correlation_weight

streams:
  correlation:                # fitted on the training recordings, and saved with the model
    - correlation(mfcc(shift_ms=11), lips, output=canonical, context_ms=80)
    - correlation(mfcc(shift_ms=11), precomputed(video) | center, output=canonical, context_ms=80)
    - correlation(mfcc(shift_ms=11), mouth_dct | center, output=canonical, context_ms=80)
    - correlation(precomputed(audio), lips, output=canonical, context_ms=80)
    - correlation(precomputed(audio), precomputed(video) | center, output=canonical, context_ms=80)
    - correlation(precomputed(audio), mouth_dct | center, output=canonical, context_ms=80)
