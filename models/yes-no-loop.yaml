name: yes-no-loop
description: The word loop with two words and made-up numbers, so that it can be sampled and decoded without training.
extends: word-loop

constants:
  words: [yes, no]
  audio_states: 3
  video_states: 2

plates:
  stream:
    nodes:
      state_trans:
        table: {backoff: [state], every_row: [0.7, 0.3]}

nodes:
  audio.observation:          # the states of yes, then those of no
    gaussian: {means: [0, 3, 6, 9, 12, 15], variances: [0.5, 0.5, 0.5, 0.5, 0.5, 0.5]}
  video.observation:
    gaussian: {means: [0, 3, 6, 9], variances: [1, 1, 1, 1]}
  spoken:
    description: The word that is being said. Each new word is drawn given the one before.
    initial: {table: [0.5, 0.5]}
    cases:
      - {when: word_start, parents: [prev(spoken)], table: [[0.3, 0.7], [0.6, 0.4]]}
      - equals: prev(spoken)
  eos:
    description: The end of the recording. After each word, a coin says whether it was the last.
    cases:
      - {when: word_end, table: [0.75, 0.25]}
      - equals: 0

streams: null
