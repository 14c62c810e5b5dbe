name: three-streams
description: A two-word model with a third stream, for gestures. All three enter each word together.
extends: word-streams

constants:
  words: [yes, no]
  audio_states: 3
  video_states: 2

plates:
  stream:
    instances:                # a mean and a variance for each state of yes, then for each state of no
      audio: {centres: [0, 2, 4, 6, 8, 10], spreads: [1, 1, 1, 1, 1, 1]}
      video: {centres: [0, 3, 6, 9], spreads: [2, 2, 2, 2]}
      gesture: {length: 1, stream_weight: 1, centres: [-1, 1], spreads: [1, 1]}
    nodes:
      observation:
        dim: 1
        gaussian: {means: centres, variances: spreads}
      leading: null           # null removes what the base has
      state_trans:            # the base's parents, [state, others.state], now hold two other streams
        table: {backoff: [state], every_row: [0.7, 0.3]}
      word_trans:
        description: Whether the stream enters the next word now. All three must leave their last states in the same
          frame.
        equals: all(stream.last_state, stream.state_trans) and not last_word

nodes:
  word_advance: null

clusters: [audio, video, gesture]
streams: null
