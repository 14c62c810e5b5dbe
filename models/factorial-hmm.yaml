name: factorial-hmm
description: Inside a word the two chains move independently, and each observation depends on both of them.
extends: chmm

plates:
  stream:
    nodes:
      observation:
        description: The stream's features, which depend on where both chains are.
        parents: [state, other.state_pos]   # the streams are always in the same word
      state_trans:
        description: A coin that says whether the stream moves on. It takes no notice of the other stream.
        parents: [state]
