name: durational-avcm
description: AVCM with durations. A stream that leads goes on for a learnt number of frames, and then waits.
extends: word-streams

constants:
  lead_limit: 12              # frames; the loose limit under which the real ones are learnt
  start_with: {lead_limit: 0} # `compare` and `enroll` start with this far smaller model, which is nearly AVCM

roles: {cheap_start: start_with}

plates:
  stream:
    nodes:
      state_trans:
        description: A coin that says whether the stream moves on. A stream that leads waits once the countdown has run
          out.
        cases:
          - {when: leading and word_advance_duration == 0, equals: 0}
          - parents: [state, other.state]
            table: {backoff: [state], every_row: [0.98, 0.02]}

nodes:
  max_advance:                # MaxAdvance
    description: For how many frames the leader may go on. It is looked up, for these two words, in the first frame of a
      lead.
    states: {from: 0, to: lead_limit}
    initial: {equals: 0}
    cases:
      - when: word_advance != 0 and prev(word_advance_duration) == -1
        parents: [word_advance, audio.word, video.word]
        integers: {run_length_of: word_advance != 0, quantile: 0.9, min_count: 5}
      - equals: 0
  word_advance_duration:      # WD
    description: The countdown of the frames that the leader has left. It is -1 while the streams are in the same word.
    states: {from: -1, to: lead_limit}
    initial: {equals: -1}
    cases:
      - {when: word_advance == 0, equals: -1}
      - {when: prev(word_advance_duration) == -1, equals: max_advance}
      - equals: max(prev(word_advance_duration) - 1, 0)
