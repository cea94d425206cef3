# Heart rate and blood pressure for each face, once a second, from a file or a camera.
#   --set bp.age=47              also bp.sex, bp.height_cm and bp.weight_kg, of the person in view
#   --set defaults.bundle=DIR    weights from `rppg-engine train bp`
#   --set bp.profile=FILE        a profile from `rppg-engine calibrate`
#   --set prompts.audit=true     each prompt, and the descriptor behind each phrase
version: 1
include: heart_rate

nodes:
  window:
    inputs: {face: face.face}  # for the signature that a profile is matched by
  observer:
    type: bp_observer
    inputs: {window: window.window, heart_rate: rate.heart_rate}
  prompts:
    type: prompt_builder
    inputs: {observations: observer.observations}
  bp:
    type: bp_estimator
    inputs: {observations: observer.observations, prompts: prompts.prompts, window: window.window}
  record:
    inputs: {pressure: bp.pressure}
