name: feature-fusion
description: One left-to-right HMM over the audio and video features side by side, in one vector.
extends: word-streams

plates:
  stream:
    instances:
      audio: null
      video: null
      joint: {length: audio_states, lead: 1, stream_weight: 1}

nodes:
  word_advance:
    description: There is only one chain of states, so nothing is ever ahead.
    equals: 0

clusters: [joint]

streams:                      # the pipelines of the base, paired in its order of preference
  audio.observation: null
  video.observation: null
  joint.observation:
    - concat(mfcc(shift_ms=11) | deltas, lips | deltas)
    - concat(mfcc(shift_ms=11) | deltas, precomputed(video) | center | deltas)
    - concat(mfcc(shift_ms=11) | deltas, mouth_dct | center | pca(components=3) | deltas)
    - concat(precomputed(audio), lips | deltas)
    - concat(precomputed(audio), precomputed(video) | center | deltas)
    - concat(precomputed(audio), mouth_dct | center | pca(components=3) | deltas)
