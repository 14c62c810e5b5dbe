name: avcm
description: Audio-visual correlative model. One stream may enter the next word first, and then waits in its first state.
extends: word-streams

plates:
  stream:
    nodes:
      state_trans:
        description: A coin that says whether the stream moves on. A stream that is a word ahead waits for the other
          instead.
        cases:
          - {when: leading, equals: 0}
          - parents: [state, other.state]
            table: {backoff: [state], every_row: [0.98, 0.02]}
      word_trans:
        description: Whether the stream enters the next word now. It may go first, but only once the other is in its
          last state.
        equals: state_trans and last_state and not last_word and (other.last_state or other.leading)
