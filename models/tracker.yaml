name: tracker
description: >
  Follows a speaker with a microphone's bearing and a camera's position. Each sensor has a hidden state that says
  whether it has failed, and the filter then listens to the other one.

constants:
  centre_px: 320        # where the camera sees what is straight ahead
  px_per_degree: 8

nodes:
  speaker:
    description: The bearing in degrees, and its change from one frame to the next.
    dim: 2
    parents: [prev(speaker)]
    initial: {gaussian: {means: [0, 0], variances: [400, 1]}, fixed: true}
    gaussian:
      means: [0, 0]
      slopes: [[1, 1], [0, 0.95]]
      variances: [0, 0.02]    # only the speed has noise of its own
    fixed: [means, slopes]

  microphone:
    description: A failed microphone hears an echo or another sound.
    states: [working, failed]
    parents: [prev(microphone)]
    initial: {table: [0.8, 0.2], fixed: true}
    table: [[0.95, 0.05], [0.2, 0.8]]
  bearing:
    description: In degrees.
    dim: 1
    observed: true
    cases:
      - when: microphone == 'working'
        parents: [speaker]
        gaussian: {means: 0, slopes: [1, 0], variances: 9}
        fixed: [means, slopes]
      - gaussian: {means: 0, variances: 900}

  camera:
    description: A failed camera has found something that is not the speaker.
    states: [working, failed]
    parents: [prev(camera)]
    initial: {table: [0.8, 0.2], fixed: true}
    table: [[0.98, 0.02], [0.08, 0.92]]
  position:
    description: The column of the face in the picture, in pixels.
    dim: 1
    observed: true
    cases:
      - when: camera == 'working'
        parents: [speaker]
        gaussian: {means: centre_px, slopes: [px_per_degree, 0], variances: 100}
        fixed: [means, slopes]
      - gaussian: {means: centre_px, variances: 32400}
