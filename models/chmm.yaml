name: chmm
description: Coupled HMM. The streams drift apart inside a word, but enter each word together.
extends: word-streams

plates:
  stream:
    nodes:
      word_trans:
        description: Whether the stream enters the next word now. Both streams must leave their last states in the same
          frame.
        equals: state_trans and last_state and not last_word and other.state_trans and other.last_state
