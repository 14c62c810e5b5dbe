name: decision-fusion
description: An audio HMM and a video HMM that share nothing. The score is the sum of their scores.
extends: word-streams

plates:
  stream:
    nodes:
      leading: null
      state_trans:
        description: A coin that says whether the stream moves on. It takes no notice of the other stream.
        parents: [state]
      word_trans:
        description: Whether the stream enters the next word now, wherever the other stream is.
        equals: state_trans and last_state and not last_word
      finishing:
        description: Whether the stream leaves the last state of the sentence in this frame.
        states: 2
        equals: last_word and last_state and state_trans
      finished:
        description: Whether it did so earlier. A stream that ends before the recording does cannot end again.
        states: 2
        initial: {equals: 0}
        equals: prev(finished) or prev(finishing)

nodes:
  word_advance: null
  eos:
    description: The end of the sentence, which both streams must reach in the recording's last frame.
    equals: all(stream.finishing) and not any(stream.finished)
