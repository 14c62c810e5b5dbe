name: multistream-hmm
description: One chain of states for both streams, which are in step but have their own mixtures and weights.
extends: word-streams

plates:
  stream:
    instances: {video: null}

nodes:
  word_advance:
    description: There is only one chain of states, so nothing is ever ahead.
    equals: 0
  video.observation:
    description: The video's features, which depend on the one chain of states that the audio has too.
    observed: true
    parents: [audio.state]
    gaussian: {mixtures: mixtures, relative_floor: 0.01}
    weight: video_weight

clusters: [[audio, video]]
