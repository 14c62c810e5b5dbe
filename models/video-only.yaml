name: video-only
description: The word model with only its video stream. It is a plain left-to-right HMM.
extends: word-streams

plates:
  stream:
    instances: {audio: null}  # null removes what the base has

nodes:
  word_advance:
    description: There is only one chain of states, so nothing is ever ahead.
    equals: 0

clusters: [video]
streams: {audio.observation: null}
