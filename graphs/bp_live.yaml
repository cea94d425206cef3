# Heart rate and blood pressure for each face, once a second, from a file or a camera.
version: 1
include: heart_rate
